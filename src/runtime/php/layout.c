#include "runtime/php/layout.h"

static const struct php_layout layouts[] = {
    {20210902, 488, 68, 72, 144, 152},  /* 8.1 */
    {20220829, 488, 80, 88, 152, 160},  /* 8.2 */
    {20230831, 488, 76, 80, 144, 152},  /* 8.3 */
    {20240924, 488, 96, 104, 168, 176}, /* 8.4 */
    {20250925, 512, 96, 104, 168, 176}, /* 8.5 */
};

const struct php_layout *php_layout_of(uint32_t api)
{
    for (size_t i = 0; i < ARRAY_LENGTH(layouts); i++) {
        if (layouts[i].api == api)
            return &layouts[i];
    }
    return NULL;
}
