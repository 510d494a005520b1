#include "options/user_labels.h"

#include <string.h>

#include "base/text.h"

static bool has_key(const struct user_labels *series, const char *key)
{
    for (size_t i = 0; i < series->labels.count; i++)
        if (strcmp(series->labels.items[i].key, key) == 0)
            return true;
    return false;
}

static int add_unless_set(struct user_labels *series, const char *pair, struct error *error)
{
    size_t key_length = strcspn(pair, "=");
    char *key = text_clean_copy(pair, key_length);
    char *value = text_clean_copy(pair + key_length + 1, strlen(pair));
    int status = key && value ? 0 : error_no_memory(error);
    if (status == 0 && strcmp(key, "service_name") == 0) {
        if (!series->service_name) {
            series->service_name = value;
            value = NULL;
        }
    } else if (status == 0 && !has_key(series, key)) {
        if (array_push(&series->labels, (struct label){key, value}))
            return 0;
        status = error_no_memory(error);
    }
    free(key);
    free(value);
    return status;
}

int user_labels_init(struct user_labels *series, const struct options *options, struct error *error)
{
    *series = (struct user_labels){0};
    if (options->service_name &&
        !(series->service_name = text_clean_copy(options->service_name, strlen(options->service_name))))
        return error_no_memory(error);
    for (size_t i = options->labels.count; i-- > 0;)
        if (add_unless_set(series, options->labels.items[i], error))
            return -1;
    return 0;
}

void user_labels_clear(struct user_labels *series)
{
    for (size_t i = 0; i < series->labels.count; i++) {
        free((char *)series->labels.items[i].key);
        free((char *)series->labels.items[i].value);
    }
    array_clear(&series->labels);
    free(series->service_name);
    series->service_name = NULL;
}
