#include "process/kube/label_selector.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define WORD_BYTES 320

static bool take(const char **at, const char *token)
{
    *at += strspn(*at, " \t");
    bool found = text_starts_with(*at, token);
    *at += found ? strlen(token) : 0;
    return found;
}

static void take_word(const char **at, char word[WORD_BYTES])
{
    size_t length = 0;
    for (take(at, ""); length < WORD_BYTES - 1 && (isalnum((unsigned char)**at) || (**at && strchr("-_./", **at)));
         ++*at)
        word[length++] = **at;
    word[length] = '\0';
}

/* Whether the label's value, which may be NULL, is the next word. */
static bool take_value(const char **at, const char *value)
{
    char word[WORD_BYTES];
    take_word(at, word);
    return value && strcmp(word, value) == 0;
}

static int match_requirement(const char **at, const label_list *labels)
{
    char key[WORD_BYTES];
    bool absent = take(at, "!");
    take_word(at, key);
    const char *value = labels_find(labels->items, labels->count, key);
    if (!key[0] || absent)
        return key[0] ? !value : -1;
    if (take(at, "!="))
        return !take_value(at, value);
    if (take(at, "==") || take(at, "="))
        return take_value(at, value);
    bool negated = take(at, "notin");
    if (!negated && !take(at, "in"))
        return value != NULL;
    if (!take(at, "("))
        return -1;
    bool listed = false;
    do
        listed |= take_value(at, value);
    while (take(at, ","));
    return take(at, ")") ? listed != negated : -1;
}

int label_selector_match(const char *selector, const label_list *labels, struct error *error)
{
    const char *at = selector;
    int all = 1, one;
    do
        all &= (one = match_requirement(&at, labels)) > 0;
    while (one >= 0 && take(&at, ","));
    if (one < 0 || *at)
        return error_set(error,
                         "not a label selector from character %td on; it reads like app=shop,env in (a,b),!canary",
                         at - selector + 1);
    return all;
}
