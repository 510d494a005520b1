/* The value of profile.frame.type, from what a pprof file says of a frame. */
#pragma once

/* NULL for a bracketed frame, and for generated code of an unknown runtime. All texts may be "". */
const char *otlp_frame_type(const char *module, const char *name, const char *system_name, const char *file);
