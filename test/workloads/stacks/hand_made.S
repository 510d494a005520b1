/* Code as people and JIT compilers write it. Each piece takes a count in rdi and, if it calls back, a function in rsi. */
#define FUNCTION(name) .globl name; .type name, @function; .p2align 4; name:
#define END(name) .size name, . - name
#define SPIN 9: dec %rdi; jnz 9b
#define TEMPLATE(name) .globl name, name##_end; name:

    .text

/* Its rule needs rax, which a leaf of its own leaves alone. */
FUNCTION(frame_in_rax)
    .cfi_startproc
    mov %rsp, %rax
    .cfi_def_cfa_register %rax
    sub $200, %rsp
    and $-64, %rsp
    call plain_leaf
    mov %rax, %rsp
    .cfi_def_cfa_register %rsp
    ret
    .cfi_endproc
END(frame_in_rax)

/* The old stack pointer lies after an array, whose length is in r9. The array keeps what the stack held before. */
FUNCTION(frame_after_array)
    .cfi_startproc
    mov %rsp, %rax
    .cfi_def_cfa_register %rax
    mov $100, %r9d
    sub $1024, %rsp
    mov %rax, 8(%rsp, %r9, 8)
    .cfi_escape 0x0f, 10, 0x77, 8, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8
    xor %eax, %eax
    SPIN
    mov 8(%rsp, %r9, 8), %rsp
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
END(frame_after_array)

FUNCTION(plain_leaf)
    .cfi_startproc
    SPIN
    ret
    .cfi_endproc
END(plain_leaf)

/* No unwind data, and the old stack pointer lies in an aligned frame. */
FUNCTION(realigned_without_rules)
    push %rbp
    push %rbx
    mov %rsp, %rax
    and $-32, %rsp
    sub $320, %rsp
    mov %rax, 304(%rsp)
    xor %eax, %eax
    mov $7, %ebp
    SPIN
    mov 304(%rsp), %rsp
    pop %rbx
    pop %rbp
    ret
END(realigned_without_rules)

FUNCTION(with_empty_rules)
    .cfi_startproc
    push %rbp
    sub $504, %rsp
    xor %ebp, %ebp
    SPIN
    add $504, %rsp
    pop %rbp
    ret
    .cfi_endproc
END(with_empty_rules)

/* Its rules miss the second push, where they then find a zero. */
FUNCTION(with_wrong_rules)
    .cfi_startproc
    push $0
    .cfi_adjust_cfa_offset 8
    push %rbx
    SPIN
    pop %rbx
    pop %rax
    .cfi_adjust_cfa_offset -8
    ret
    .cfi_endproc
END(with_wrong_rules)

/* Neither of the next two has unwind data, and the second is no case of the first's switch. */
FUNCTION(switching)
    push %r12
    push %r13
    jmp *%rsi
    pop %r13
    pop %r12
    ret
END(switching)

FUNCTION(spilling)
.Lspilling:
    mov %rdi, %rax
    add $-24, %rsp
    mov %rbp, 8(%rsp)
    mov %rax, %rbp
    call plain_leaf
    mov 8(%rsp), %rbp
    add $24, %rsp
    ret
END(spilling)

/* Its frame is as large as that of the switch, so a walk that confuses the two finds a true return address. */
FUNCTION(after_a_switch)
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    lea .Lspilling(%rip), %rax
    call *%rax
    pop %rbp
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
END(after_a_switch)

/* start_fiber(stack, entry): the stack has what the entry is to take for its return address. */
FUNCTION(start_fiber)
    mov %rdi, %rsp
    xor %ebp, %ebp
    jmp *%rsi
    .globl fiber_finish
fiber_finish:
    ud2
END(start_fiber)

FUNCTION(fiber_trampoline)
    mov %rdi, %rsp
    call *%rsi
    ud2
END(fiber_trampoline)

/* These are copied to anonymous memory. */
    .section .rodata

/* A frame that it never writes, so the return addresses of earlier calls stay in it. */
TEMPLATE(roomy_template)
    sub $1000, %rsp
    SPIN
    add $1000, %rsp
    ret
roomy_template_end:

TEMPLATE(calling_template)
    push %rbp
    sub $48, %rsp
    mov %rsp, %rbp
    call *%rsi
    add $48, %rsp
    pop %rbp
    ret
calling_template_end:

/* Nothing leads to its `ret` but a computed jump, as in a threaded interpreter. */
TEMPLATE(threaded_template)
    push %rbp
    push %rbx
    push %r12
    mov $1, %ebp
    lea 1f(%rip), %rbx
    SPIN
    jmp *%rbx
1:  pop %r12
    pop %rbx
    pop %rbp
    ret
threaded_template_end:

TEMPLATE(framed_template)
    push %rbp
    mov %rsp, %rbp
    sub $1008, %rsp
    SPIN
    leave
    ret
framed_template_end:

    .section .note.GNU-stack, "", @progbits
