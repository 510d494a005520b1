workload(go_incidents incidents.go FLAGS "-ldflags=-s -w")
workload(go_unsampled unsampled.go)
workload(go_c_heap c_heap.go)
