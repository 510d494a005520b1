/* Reads Python objects from a running process. Each is checked for its type, since it may have been freed. */
#pragma once

#include "process/access.h"
#include "runtime/python/layout.h"

enum python_kind {
    PYTHON_OTHER,
    PYTHON_STRING,
    PYTHON_BYTES,
    PYTHON_TUPLE,
    PYTHON_DICT,
    PYTHON_CLASS,
    PYTHON_CODE,
    PYTHON_FUNCTION,
    PYTHON_WRAPPER, /* a cell, static method, class method or property: the next word is what it holds */
};

/* Lasts for one look-up, as the address of a class can be used again. One thread at a time. */
struct python_reader {
    struct process_access *access;
    const struct python_settings *settings;
    size_t reads_left; /* once none are, every read fails */
    struct {
        uint64_t address;
        enum python_kind kind;
    } types[32];
};

bool python_reader_read(struct python_reader *reader, uint64_t address, void *bytes, size_t count);
uint64_t python_reader_word(struct python_reader *reader, uint64_t address); /* 0 if it cannot be read */
uint64_t python_reader_member(struct python_reader *reader, uint64_t object, uint64_t offset); /* see python_member */
enum python_kind python_reader_kind(struct python_reader *reader, uint64_t object);

/* As UTF-8, cut to fit. */
bool python_reader_string(struct python_reader *reader, uint64_t object, char *text, size_t text_bytes);
/* A new copy of at most `max_bytes`, or NULL. */
uint8_t *python_reader_bytes(struct python_reader *reader, uint64_t object, size_t max_bytes, size_t *count);
