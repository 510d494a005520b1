/* For each line of its input, keeps that many MiB more: "malloc N" in small blocks, or "mmap N". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define BLOCK_BYTES 4000

static void *volatile kept;

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (char line[32]; fgets(line, sizeof(line), stdin); puts("finished")) {
        size_t bytes = strtoul(line + strcspn(line, " "), NULL, 10) << 20;
        if (strncmp(line, "mmap", 4) == 0) {
            kept = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
            continue;
        }
        for (size_t i = 0; i < bytes / BLOCK_BYTES; i++) {
            kept = malloc(BLOCK_BYTES);
            memset(kept, 1, BLOCK_BYTES);
        }
    }
}
