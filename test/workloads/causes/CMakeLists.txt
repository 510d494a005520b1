workload(bursts bursts.c)
workload(go_pauses pauses.go FLAGS "-ldflags=-s -w")
