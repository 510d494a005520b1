/*
 * Following PHP's chain of frames into a walk's words
 *
 * The kernel and the host compile this same code. The words are:
 *
 *   a head     struct php_head
 *   frames     struct php_frame, from the innermost
 *   notes      from the kernel only: the names of functions that the host has not been sent lately
 *
 * PHP frees a closure within microseconds, and without OPcache all code at the end of each request, so an address
 * says nothing by the time that the host looks. A function is therefore known by an identity, which is a hash of its
 * names and first line, and the same in every worker of a pool. The kernel sends the names along with a new identity.
 *
 * The host reads names from the target only where that failed, and takes them only if they give the identity. The
 * kernel cannot read a page of OPcache's shared memory that this worker has not touched, nor one that NUMA balancing
 * has hidden. The identity is then made of the addresses that it could read, and of OPcache's generation; functions.c
 * says when that proves a name.
 */
#pragma once

#include "runtime/php/opcache.h"

#define PHP_MAX_FRAMES ((RUNTIME_MAX_WORDS - 2) / 2)
#define PHP_MAX_DELEGATIONS 32
#define PHP_NAME_BYTES 256
#define PHP_FILE_BYTES 512

struct php_head {
    uint64_t realm; /* identities are comparable only within one, since a target can forge them */
    uint32_t frame_count;
    uint32_t is_cut; /* there are callers that did not fit or could not be read */
} __attribute__((may_alias));

struct php_frame {
    uint64_t first;  /* 16 bits of the identity, above the function's address and these flags */
    uint64_t second; /* its other 40 bits, above the line */
} __attribute__((may_alias));

#define PHP_FRAME_ENTRY 1      /* the outermost of one call of the interpreter's loop */
#define PHP_FRAME_FIBER_ROOT 2 /* no function: the frames beyond it are on another native stack */
#define PHP_FRAME_BY_ADDRESS 4 /* its identity is not of its names */
#define PHP_ADDRESS_MASK 0xfffffffffff8ULL
#define PHP_LINE_BITS 24
#define PHP_LINE_MASK ((1U << PHP_LINE_BITS) - 1)

SHARED_INLINE uint64_t php_frame_identity(const struct php_frame *frame)
{
    return frame->first >> 48 << 40 | frame->second >> PHP_LINE_BITS;
}

/* The function's name, its class and its file follow, each with a NUL and padded to whole words. */
struct php_note {
    uint64_t identity;
    uint64_t first_line;
} __attribute__((may_alias));

/* What php_read_function leaves. The strings may be 0. */
struct php_function {
    uint64_t name, scope, file;
    uint64_t ops, op_bytes;
    uint32_t first_line, flags;
    uint64_t type; /* 0 if it is no function */
};

struct php_chain {
    uint64_t frame;
    uint64_t callee;
    uint64_t live_opline; /* of the innermost frame, which the interpreter keeps in a register */
    uint64_t epoch;       /* see php_seen */
    struct php_function function;
    uint64_t hash;    /* of its names, while they are read */
    uint64_t opcache; /* once has_sought_opcache */
    uint32_t has_sought_opcache;
    uint32_t generation;  /* as php_read_generation leaves it */
    uint64_t regex_depth; /* host only: 1 + the depth of the native frame that is a compiled pattern's */
} __attribute__((may_alias));

_Static_assert(sizeof(struct php_chain) <= sizeof(((struct runtime_walk *)0)->state), "the chain fits");

SHARED_INLINE struct php_chain *php_chain_of(struct runtime_walk *walk)
{
    return (struct php_chain *)walk->state;
}

SHARED_INLINE struct php_head *php_head_of(struct runtime_walk *walk)
{
    return (struct php_head *)walk->words;
}

/* 0 if it cannot be read. */
SHARED_INLINE uint64_t php_read_word(const struct runtime_walk *walk, uint64_t address)
{
    uint64_t word;
    return runtime_read(walk, address, &word, sizeof(word)) ? word : 0;
}

/* From what was last read into the walk's buffer. Shifted, so that a narrower field is in the low bits. */
SHARED_INLINE uint64_t php_field(const struct runtime_walk *walk, uint64_t offset)
{
    uint64_t index = offset / 8;
    __asm__ volatile("" : "+r"(index));
    return walk->buffer[index % ARRAY_LENGTH(walk->buffer)] >> (offset % 8 * 8);
}

SHARED_INLINE uint64_t php_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

/* Sets the chain's function. False if it cannot be read. */
VERIFIED_ONCE int php_read_function(struct runtime_walk *walk, uint64_t address)
{
    if (!walk)
        return false;
    const struct php_layout *layout = &php_settings_of(walk)->layout;
    struct php_function *function = &php_chain_of(walk)->function;
    *function = (struct php_function){0};
    /* An internal function is shorter, and may end where its mapping does. */
    bool is_whole = runtime_read(walk, address, walk->buffer, PHP_FUNCTION_USER_BYTES);
    if (!is_whole && !runtime_read(walk, address, walk->buffer, PHP_FUNCTION_COMMON_BYTES))
        return false;
    uint8_t type = (uint8_t)walk->buffer[0];
    if (type == PHP_USER_FUNCTION || type == PHP_EVAL_CODE) {
        if (!is_whole)
            return false;
        function->file = php_field(walk, layout->file);
        function->first_line = (uint32_t)php_field(walk, layout->first_line);
        function->ops = php_field(walk, layout->ops);
        function->op_bytes = (uint64_t)(uint32_t)php_field(walk, layout->op_count) * PHP_OP_BYTES;
    } else if (type != PHP_INTERNAL_FUNCTION) {
        return true;
    }
    function->type = type;
    function->flags = (uint32_t)php_field(walk, PHP_FUNCTION_FLAGS);
    function->name = php_field(walk, PHP_FUNCTION_NAME);
    function->scope = php_field(walk, PHP_FUNCTION_SCOPE);
    return true;
}

/* Leaves the string's head in the walk's buffer. */
SHARED_INLINE bool php_read_string_head(struct runtime_walk *walk, uint64_t string)
{
    return runtime_read(walk, string, walk->buffer, PHP_STRING_TEXT) &&
           php_field(walk, PHP_STRING_TYPE) % 16 == PHP_IS_STRING;
}

/* Mixes the string into the chain's hash. False if it cannot be read. */
VERIFIED_ONCE int php_hash_string(struct runtime_walk *walk, uint64_t string)
{
    if (!walk || !php_read_string_head(walk, string))
        return false;
    uint64_t length = php_field(walk, PHP_STRING_LENGTH), own_hash = php_field(walk, PHP_STRING_HASH);
    uint64_t hash = php_mix(php_mix(php_chain_of(walk)->hash, length), own_hash);
    /* PHP hashes a string when it first needs to, which for all but a few names is when it compiles them. */
    if (!own_hash) {
        uint64_t taken = MIN(length, sizeof(walk->buffer));
        __builtin_memset(walk->buffer, 0, sizeof(walk->buffer));
        __asm__ volatile("" : "+r"(taken));
        if (taken > sizeof(walk->buffer) ||
            !runtime_read(walk, string + PHP_STRING_TEXT + length - taken, walk->buffer, (uint32_t)taken))
            return false;
        for (size_t i = 0; i < ARRAY_LENGTH(walk->buffer); i++)
            hash = php_mix(hash, walk->buffer[i]);
    }
    php_chain_of(walk)->hash = hash;
    return true;
}

SHARED_INLINE uint64_t php_class_name(const struct runtime_walk *walk, uint64_t scope)
{
    return scope ? php_read_word(walk, scope + PHP_CLASS_NAME) : 0;
}

SHARED_INLINE uint64_t php_identity_of_hash(uint64_t hash)
{
    return hash >> 8 | 1;
}

/* Of the chain's function; 0 if one of its names cannot be read. */
SHARED_INLINE uint64_t php_identity(struct runtime_walk *walk)
{
    const struct php_function *function = &php_chain_of(walk)->function;
    php_chain_of(walk)->hash = php_mix(1, function->first_line);
    if ((function->name && !php_hash_string(walk, function->name)) ||
        (function->scope && !php_hash_string(walk, php_class_name(walk, function->scope))) ||
        (function->file && !php_hash_string(walk, function->file)))
        return 0;
    return php_identity_of_hash(php_chain_of(walk)->hash);
}

VERIFIED_ONCE int php_read_generation(struct runtime_walk *walk)
{
    if (!walk)
        return 0;
    struct php_chain *chain = php_chain_of(walk);
    if (!chain->has_sought_opcache)
        chain->opcache = php_opcache_find(walk);
    chain->has_sought_opcache = true;
    chain->generation = (uint32_t)php_opcache_generation(walk, chain->opcache);
    return 0;
}

/* `class` is the address of its name or, if that could not be read, its own. A function that could not is all zeros. */
SHARED_INLINE uint64_t php_identity_by_address(const struct php_function *function, uint64_t class, uint64_t generation)
{
    uint64_t hash = php_mix(php_mix(2, generation), function->first_line);
    return php_identity_of_hash(php_mix(php_mix(php_mix(hash, function->name), class), function->file));
}

/* A frame that has not yet saved its opline has whatever lay there before. */
SHARED_INLINE uint64_t php_read_line(struct runtime_walk *walk, uint64_t saved_opline)
{
    const struct php_chain *chain = php_chain_of(walk);
    uint64_t ops = chain->function.ops, op_bytes = chain->function.op_bytes;
    uint64_t opline = chain->live_opline - ops < op_bytes ? chain->live_opline : saved_opline;
    uint32_t line = 0;
    if (opline - ops >= op_bytes || (opline - ops) % PHP_OP_BYTES ||
        !runtime_read(walk, opline + PHP_OP_LINE, &line, sizeof(line)))
        return 0;
    return line <= PHP_LINE_MASK ? line : 0;
}

/* False if there is no room. */
VERIFIED_ONCE int php_push_function(struct runtime_walk *walk, uint64_t address, uint64_t opline, uint64_t flags)
{
    if (!walk)
        return false;
    const struct php_function *function = &php_chain_of(walk)->function;
    uint64_t identity = 0, line = 0;
    if (php_read_function(walk, address)) {
        /* The code of an included file is freed while its frame is still the current one. */
        if (!function->type)
            return true;
        /* As the innermost it may also be the stand-in for a constructor that a class lacks. */
        if (function->type == PHP_INTERNAL_FUNCTION && !function->name)
            return walk->word_count == 2 || runtime_walk_push(walk, PHP_FRAME_FIBER_ROOT, 0);
        flags &= function->type == PHP_INTERNAL_FUNCTION ? 0 : PHP_FRAME_ENTRY;
        line = php_read_line(walk, opline);
        identity = php_identity(walk);
    }
    if (!identity) {
        php_read_generation(walk);
        identity = php_identity_by_address(function, php_class_name(walk, function->scope) ?: function->scope,
                                           php_chain_of(walk)->generation);
        flags |= PHP_FRAME_BY_ADDRESS;
    }
    return runtime_walk_push(walk, identity >> 40 << 48 | (address & PHP_ADDRESS_MASK) | flags,
                             identity << PHP_LINE_BITS | line);
}

/* Generators that wait in `yield from` are not in the chain. One frame without a function stands for them all, and has
 * the outermost as its object. Pushes the one that waits for the chain's callee. */
VERIFIED_ONCE int php_push_delegator(struct runtime_walk *walk, uint64_t outermost, uint64_t previous)
{
    if (!walk)
        return false;
    struct php_chain *chain = php_chain_of(walk);
    uint64_t generator = outermost;
    for (int i = 0; i < PHP_MAX_DELEGATIONS; i++) {
        uint64_t parent = php_read_word(walk, generator + PHP_GENERATOR_PARENT);
        if (!parent)
            break;
        if (php_read_word(walk, parent + PHP_GENERATOR_FRAME) != chain->callee) {
            generator = parent;
            continue;
        }
        chain->callee = php_read_word(walk, generator + PHP_GENERATOR_FRAME);
        if (generator == outermost)
            chain->frame = previous;
        return php_push_function(walk, php_read_word(walk, chain->callee + PHP_FRAME_FUNCTION),
                                 php_read_word(walk, chain->callee + PHP_FRAME_OPLINE), 0);
    }
    chain->frame = previous;
    return true;
}

/* Pushes the chain's frame and moves to its caller. Returns whether there is one to go on with. */
VERIFIED_ONCE int php_frame_step(struct runtime_walk *walk)
{
    if (!walk)
        return false;
    struct php_chain *chain = php_chain_of(walk);
    if (!runtime_read(walk, chain->frame, walk->buffer, PHP_FRAME_BYTES))
        return false;
    uint64_t function = php_field(walk, PHP_FRAME_FUNCTION), previous = php_field(walk, PHP_FRAME_PREVIOUS);
    if (!function)
        return php_push_delegator(walk, php_field(walk, PHP_FRAME_THIS), previous) && chain->frame;
    if (!php_push_function(walk, function, php_field(walk, PHP_FRAME_OPLINE),
                           php_field(walk, PHP_FRAME_CALL_INFO) & PHP_CALL_TOP ? PHP_FRAME_ENTRY : 0))
        return false;
    chain->live_opline = 0;
    chain->callee = chain->frame;
    chain->frame = previous;
    return previous != 0;
}

/* `registers` are the thread's, by DWARF's numbers. False if no PHP code is running. */
SHARED_INLINE bool php_start_chain(struct runtime_walk *walk, uint64_t realm, const uint64_t *registers)
{
#ifdef ARCH_X86_64
    enum {
        FRAME_REGISTER = 14,
        OPLINE_REGISTER = 15
    };
#else
    enum {
        FRAME_REGISTER = 27,
        OPLINE_REGISTER = 28
    };
#endif
    struct php_chain *chain = php_chain_of(walk);
    chain->frame = php_read_word(walk, php_settings_of(walk)->current_frame);
    chain->live_opline = registers[FRAME_REGISTER] == chain->frame ? registers[OPLINE_REGISTER] : 0;
    return chain->frame && runtime_walk_push(walk, realm, 0);
}

SHARED_INLINE void php_finish_chain(struct runtime_walk *walk)
{
    php_head_of(walk)->frame_count = walk->word_count / 2 - 1;
    php_head_of(walk)->is_cut = php_chain_of(walk)->frame != 0;
}
