workload(go_incidents incidents.go FLAGS "-ldflags=-s -w")
workload(go_unsampled unsampled.go)
