package cache_test

import (
	"context"
	"fmt"
	"time"

	"github.com/plegkit/plegkit/cache"
	"github.com/plegkit/plegkit/pleg"
)

func ExampleNew() {
	reader, writer := cache.New(cache.Options{})
	lastSync := time.Now()

	go writer.Set("uid-1", cache.Entry{
		Status:    &pleg.PodStatus{PodRef: pleg.PodRef{UID: "uid-1", Name: "web"}},
		FreshAsOf: lastSync.Add(time.Millisecond),
	})

	status, err := reader.GetNewerThan(context.Background(), "uid-1", lastSync)
	fmt.Println(status.Name, err)
	// Output: web <nil>
}
