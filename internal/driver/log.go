package driver

import (
	"k8s.io/klog/v2"

	"github.com/plegkit/plegkit/internal/engine/step"
)

func logStep(logger klog.Logger, ready *step.Ready) {
	for _, record := range ready.Logs {
		if record.Err != nil {
			logger.Error(record.Err, record.Message, record.Keys...)
		} else {
			logger.V(record.Level).Info(record.Message, record.Keys...)
		}
	}
	if logger := logger.V(4); logger.Enabled() {
		for _, write := range ready.Pods {
			for _, event := range write.Events {
				logger.Info("Pod lifecycle event", "type", event.Type,
					"pod", klog.KRef(event.Pod.Namespace, event.Pod.Name), "podUID", event.Pod.UID, "containerID", event.Container.ID)
			}
		}
	}
	if logger := logger.V(5); logger.Enabled() {
		for _, timing := range ready.Listed {
			logger.Info("Listed", "podUID", timing.PodUID, "duration", timing.Duration, "err", timing.Err)
		}
	}
}
