#include "runtime/unread_runtimes.h"

#include <string.h>

#include "base/text.h"

#define FRAMES(reason, remedy)                         \
    {                                                  \
        PROFILES_ALL, COVERAGE_PARTIAL, reason, remedy \
    }
#define NOT_READ(what) FRAMES("Quartet cannot read " what "; stacks show the interpreter's native code", NULL)

/* The first that matches counts: LuaJIT has Lua's functions. Servers such as Redis have Lua
 * linked in, and mostly run none, so only a file of Lua's own is taken for it. */
static const struct unread_runtime runtimes[] = {
    {"perl", "Perl_runops_standard", NULL, false, false, NOT_READ("Perl's frames")},
    {"luajit", "luaJIT_setmode", NULL, true, false, NOT_READ("LuaJIT's frames")},
    {"lua", "lua_newstate", "lua", false, false, NOT_READ("Lua's frames")},
    {"pypy", "pypy_main_startup", NULL, true, false, NOT_READ("PyPy's frames")},
    {"node", "_ZN4node5StartEiPPc", NULL, true, true,
     FRAMES("JavaScript functions have no symbols, since this build of V8 is not that of Node 18 to 26",
            "start it with NODE_OPTIONS='--perf-basic-prof --interpreted-frames-native-stack'")},
    {"erlang", "enif_alloc", NULL, true, true,
     FRAMES("Erlang and Elixir functions have no symbols, since the VM writes no perf map",
            "start it with ERL_FLAGS='+JPperf map', which takes the JIT compiler of OTP 24 or later")},
    {"dotnet", "coreclr_initialize", NULL, true, true,
     FRAMES(".NET methods have no symbols, since this is not .NET 8 to 10 on x86-64, and it writes no perf map",
            "start it with DOTNET_PerfMapEnabled=1")},
};

const struct unread_runtime *unread_runtime_find(const struct module *module)
{
    const char *name = text_base_name(module->source->path);
    for (size_t i = 0; i < ARRAY_LENGTH(runtimes); i++) {
        struct elf_range symbol;
        if ((!runtimes[i].file_word || strstr(name, runtimes[i].file_word)) &&
            elf_file_find_export(module->file, runtimes[i].export, &symbol))
            return &runtimes[i];
    }
    return NULL;
}
