/* nameless_code [FILE]: spins for ever in code that no map lists: in anonymous memory, or in a new file that is not
 * ELF. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
static const unsigned char jump_to_itself[] = {0xeb, 0xfe};
#else
static const unsigned char jump_to_itself[] = {0, 0, 0, 0x14};
#endif

int main(int argc, char **argv)
{
    int fd = argc > 1 ? open(argv[1], O_RDWR | O_CREAT, 0700) : -1;
    if (argc > 1 && ftruncate(fd, 4096) < 0)
        return 1;
    char *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    if (code == MAP_FAILED)
        return 1;
    memcpy(code, jump_to_itself, sizeof(jump_to_itself));
    __builtin___clear_cache(code, code + sizeof(jump_to_itself));
    puts("ready");
    fflush(stdout);
    ((void (*)(void))code)();
}
