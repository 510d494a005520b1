#include "symbol/demangle_guard.h"

#include <libiberty/demangle.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LIFETIMES 256
#define MAX_CXX_BYTES 1024 /* libiberty refuses longer names */
#define MAX_CXX_NODES 65536

/* A binder is a G after the F of a function or the D of a trait object. W has no meaning there. */
static bool is_at_binder(const char *text, char letter)
{
    return (text[0] == 'F' || text[0] == 'D') && text[1] == letter;
}

static bool has_stand_in(const char *text)
{
    return strstr(text, "FW") || strstr(text, "DW");
}

bool demangle_guard_hide_binders(char *mangled)
{
    bool is_ambiguous = has_stand_in(mangled);
    size_t lifetimes = 0;
    for (char *at = mangled; *at; at++) {
        if (!is_at_binder(at, 'G'))
            continue;
        /* The count is in base 62, and ends with an underscore. */
        size_t most = at[2] == '_' ? 1 : at[2] && at[3] == '_' ? 64 : MAX_LIFETIMES + 1;
        if (lifetimes + most <= MAX_LIFETIMES)
            lifetimes += most;
        else if (is_ambiguous)
            return false;
        else
            at[1] = 'W';
    }
    return true;
}

void demangle_guard_restore_binders(const char *original, char *text)
{
    for (bool may_have_any = !has_stand_in(original); may_have_any && *text; text++)
        if (is_at_binder(text, 'W'))
            text[1] = 'G';
}

struct tree {
    uintptr_t start;
    size_t bytes;
    size_t nodes_left;
};

/* Which members hold children depends on the type, and releases add types. Only a child points among the nodes. */
static bool count_nodes(struct tree *tree, const struct demangle_component *node)
{
    uintptr_t offset = (uintptr_t)node - tree->start;
    if (offset >= tree->bytes || offset % sizeof(*node))
        return true;
    if (!tree->nodes_left--)
        return false;
    switch (node->type) {
    case DEMANGLE_COMPONENT_NAME:
    case DEMANGLE_COMPONENT_OPERATOR:
    case DEMANGLE_COMPONENT_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_SUB_STD:
    case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
    case DEMANGLE_COMPONENT_FUNCTION_PARAM:
    case DEMANGLE_COMPONENT_UNNAMED_TYPE:
    case DEMANGLE_COMPONENT_CHARACTER:
    case DEMANGLE_COMPONENT_NUMBER:
        return true;
    default:
        return count_nodes(tree, node->u.s_binary.left) && count_nodes(tree, node->u.s_binary.right);
    }
}

bool demangle_guard_allows_cxx(const char *mangled)
{
    /* The expansion of a type and of an expression, and the two forms of sizeof... */
    if (!strstr(mangled, "Dp") && !strstr(mangled, "sp") && !strstr(mangled, "sZ") && !strstr(mangled, "sP"))
        return true;
    size_t length = strlen(mangled);
    void *nodes = NULL;
    struct demangle_component *root =
        length <= MAX_CXX_BYTES ? cplus_demangle_v3_components(mangled, DMGL_ANSI, &nodes) : NULL;
    /* The parser makes room for two nodes for each letter. */
    bool is_small =
        root && count_nodes(&(struct tree){(uintptr_t)nodes, 2 * length * sizeof(*root), MAX_CXX_NODES}, root);
    free(nodes);
    return is_small;
}
