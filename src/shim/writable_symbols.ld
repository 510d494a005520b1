/* Puts the dynamic symbol table among the data, so that the sampler can withdraw an export without a system call. */
SECTIONS { .dynsym : { *(.dynsym) } } INSERT AFTER .data;
