/* Included first, it makes a reader of machine code take the other processor's side, under another name. */
#pragma once

#pragma push_macro("__x86_64__")
#pragma push_macro("__aarch64__")
#ifdef __x86_64__
#define __TARGET_ARCH_arm64
#else
#define __TARGET_ARCH_x86
#endif
#undef __x86_64__
#undef __aarch64__
#include "base/arch/arch.h"
#pragma pop_macro("__x86_64__")
#pragma pop_macro("__aarch64__")

#define infer_rows other_infer_rows
#define infer_function other_infer_function
#define arch_is_linker_stub other_is_linker_stub
#define branch_decode other_branch_decode
#define data_references other_data_references
#define arch_frame_size other_frame_size
#define arch_call_before other_call_before
