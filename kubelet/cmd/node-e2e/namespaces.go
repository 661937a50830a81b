package main

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

// sweepNamespaces does the part of the namespace controller until the context
// ends. Without it, the pods of finished specs would fill the node.
func sweepNamespaces(ctx context.Context, client kubernetes.Interface) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		// Whatever fails is tried again in the next round.
		namespaces, err := client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Terminating"})
		if err != nil {
			return
		}
		for _, namespace := range namespaces.Items {
			pods := client.CoreV1().Pods(namespace.Name)
			if left, err := pods.List(ctx, metav1.ListOptions{}); err != nil || len(left.Items) > 0 {
				_ = pods.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
				continue
			}
			namespace.Spec.Finalizers = nil
			_, _ = client.CoreV1().Namespaces().Finalize(ctx, &namespace, metav1.UpdateOptions{})
		}
	}, 2*time.Second)
}
