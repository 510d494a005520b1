#include "model/profile_kind.h"

const struct profile_format profile_formats[PROFILE_COUNT] = {
    [PROFILE_CPU] = {"cpu", "cpu.pb.gz", 2, {{"samples", "count"}, {"cpu", "nanoseconds"}}, 1, {"cpu", "nanoseconds"}},
    [PROFILE_ALLOC] = {"alloc",
                       "alloc.pb.gz",
                       6,
                       {{"alloc_objects", "count"},
                        {"alloc_space", "bytes"},
                        {"inuse_objects", "count"},
                        {"inuse_space", "bytes"},
                        {"touched_pages", "count"},
                        {"touched_space", "bytes"}},
                       1,
                       {"space", "bytes"}},
    [PROFILE_LOCK] =
        {"lock", "lock.pb.gz", 2, {{"contentions", "count"}, {"delay", "nanoseconds"}}, 1, {"contentions", "count"}},
    [PROFILE_OFFCPU] = {"offcpu",
                        "offcpu.pb.gz",
                        3,
                        {{"switches", "count"}, {"off_cpu", "nanoseconds"}, {"task_wait", "nanoseconds"}},
                        1,
                        {"off_cpu", "nanoseconds"}},
};
