#include "runtime/ruby/layout.h"

#include "base/macros.h"

/* In the order of struct ruby_layout. */
static const struct ruby_layout layouts[] = {
    {RUBY_VERSION(3, 1), 64, 144, 40, 248, 120, 16, 0x03, 0x1000, 32, 0, 0, 169},
    {RUBY_VERSION(3, 2), 64, 152, 48, 200, 112, 24, 0x7f, 0x1000, 32, 0, 0, 169},
    {RUBY_VERSION(3, 3), 56, 152, 48, 328, 112, 24, 0x7f, 0x1000, 152, 152, 128, 169},
    {RUBY_VERSION(3, 4), 56, 144, 48, 328, 112, 24, 0x7f, 0x2000, 152, 152, 128, 170},
    {RUBY_VERSION(4, 0), 56, 176, 48, 336, 112, 24, 0x7f, 0x2000, 152, 152, 136, 171},
};

const struct ruby_layout *ruby_layout_of(unsigned version)
{
    for (size_t i = 0; i < ARRAY_LENGTH(layouts); i++) {
        if (layouts[i].version == version)
            return &layouts[i];
    }
    return NULL;
}
