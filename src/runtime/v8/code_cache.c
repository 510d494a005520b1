#include "runtime/v8/code_cache.h"

void v8_code_cache_clear(struct v8_code_cache *cache)
{
    for (size_t i = 0; i < cache->codes.count; i++)
        free(cache->codes.items[i]);
    array_clear(&cache->codes);
    cache->code_bytes = 0;
}

size_t v8_code_cache_bytes(const struct v8_code_cache *cache)
{
    return cache->code_bytes + cache->codes.capacity * sizeof(void *);
}

static size_t first_ending_after(const struct v8_code_cache *cache, uint64_t address)
{
    size_t low = 0;
    for (size_t high = cache->codes.count; low < high;) {
        size_t middle = (low + high) / 2;
        const struct v8_code *code = cache->codes.items[middle];
        if (code->start + code->size > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const struct v8_code *v8_code_cache_find(const struct v8_code_cache *cache, uint64_t address)
{
    size_t index = first_ending_after(cache, address);
    return index < cache->codes.count && cache->codes.items[index]->start <= address ? cache->codes.items[index] : NULL;
}

bool v8_code_cache_add(struct v8_code_cache *cache, struct v8_code *code)
{
    size_t wanted = cache->codes.count + 1;
    if (wanted > cache->codes.capacity &&
        !array_grow(&cache->codes.items, &cache->codes.capacity, wanted, sizeof(void *))) {
        free(code);
        return false;
    }
    struct v8_code **codes = cache->codes.items;
    size_t first = first_ending_after(cache, code->start), end = first;
    for (; end < cache->codes.count && codes[end]->start < code->start + code->size; end++) {
        cache->code_bytes -= v8_code_bytes(codes[end]);
        free(codes[end]);
    }
    memmove(codes + first + 1, codes + end, (cache->codes.count - end) * sizeof(void *));
    codes[first] = code;
    cache->codes.count = wanted - (end - first);
    cache->code_bytes += v8_code_bytes(code);
    return true;
}
