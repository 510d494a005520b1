#include "cli/erlang_map.h"

#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "runtime/command_guess.h"

#define MAX_VM_BYTES (256 * MIB)

/* A VM without the JIT compiler refuses to start with the flag. Only one with it has this message. */
static bool takes_flag(const char *vm_path)
{
    static const char message[] = "bad +JPperf";
    size_t size;
    char *vm = file_read_whole(AT_FDCWD, vm_path, MAX_VM_BYTES, &size);
    bool has_message = vm && memmem(vm, size, message, strlen(message));
    free(vm);
    return has_message;
}

/* `launcher` lies in the folder bin of an installation. */
static bool installation_takes_flag(const char *launcher)
{
    char path[PATH_MAX], pattern[PATH_MAX + 32];
    glob_t vms = {0};
    if (!command_find_executable(launcher, path))
        return false;
    snprintf(pattern, sizeof(pattern), "%s/../erts-*/bin/beam.smp", dirname(path));
    bool all_take_it = glob(pattern, 0, NULL, &vms) == 0;
    for (size_t i = 0; all_take_it && i < vms.gl_pathc; i++)
        all_take_it = takes_flag(vms.gl_pathv[i]);
    globfree(&vms);
    return all_take_it;
}

static bool chooses_compiler(const char *flags)
{
    return flags && (strstr(flags, "+JPperf") || strstr(flags, "-emu_"));
}

bool erlang_map_is_wanted(char *const *command)
{
    /* Each becomes the VM by exec, so the map has its PID. All but the first four start the `erl` on the path. */
    static const char *const launchers[] = {"erl", "escript", "erlc", "dialyzer", "rebar3", "elixir", "iex", "mix"};
    size_t launcher = 0;
    while (launcher < ARRAY_LENGTH(launchers) && strcmp(text_base_name(command[0]), launchers[launcher]) != 0)
        launcher++;
    bool is_wanted = launcher < ARRAY_LENGTH(launchers) && !getenv("ERL_ZFLAGS") &&
                     !chooses_compiler(getenv("ERL_FLAGS")) && !chooses_compiler(getenv("ERL_AFLAGS"));
    for (size_t i = 1; is_wanted && command[i]; i++)
        is_wanted = !chooses_compiler(command[i]);
    return is_wanted && access("/tmp", W_OK) == 0 && installation_takes_flag(launcher < 4 ? command[0] : "erl");
}

void erlang_map_ask(void)
{
    /* The VM empties the variable, so that those which it starts leave no maps. */
    setenv("ERL_ZFLAGS", "+JPperf map -env ERL_ZFLAGS \" \"", 1);
}

void erlang_map_remove(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", pid);
    unlink(path);
}
