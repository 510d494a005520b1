// An allocator to preload, whose operators are as the standard describes them: the quiet ones call those that throw.
#include <cstdlib>
#include <new>

extern void *plain_malloc(size_t size) __asm__("__libc_malloc");
extern void *plain_realloc(void *block, size_t size) __asm__("__libc_realloc");
extern void plain_free(void *block) __asm__("__libc_free");

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,misc-new-delete-overloads,cert-dcl54-cpp)
void *malloc(size_t size) noexcept
{
    return plain_malloc(size);
}

void *realloc(void *block, size_t size) noexcept
{
    return plain_realloc(block, size);
}

void free(void *block) noexcept
{
    plain_free(block);
}

void *operator new[](size_t size)
{
    void *block = plain_malloc(size);
    return block ? block : throw std::bad_alloc();
}

void *operator new[](size_t size, const std::nothrow_t &) noexcept
{
    void *(*volatile throwing)(size_t) = operator new[]; // so that it is not inlined
    try {
        return throwing(size);
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,misc-new-delete-overloads,cert-dcl54-cpp)
