#include "cli/summary_settings.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "report/output/words.h"

size_t summary_columns(int fd)
{
    struct winsize size;
    return ioctl(fd, TIOCGWINSZ, &size) ? 0 : size.ws_col;
}

static void print_option(FILE *stream, const char *name, const char *value)
{
    if (value) {
        fprintf(stream, " --%s=", name);
        words_print_quoted(stream, value);
    }
}

static void print_filters(FILE *stream, const struct options *options)
{
    print_option(stream, "from", options->from);
    print_option(stream, "to", options->to);
    for (size_t i = 0; i < options->pids.count; i++)
        fprintf(stream, i ? ",%d" : " -p %d", options->pids.items[i]);
    print_option(stream, "process", options->process_pattern);
    print_option(stream, "thread", options->thread_pattern);
    for (size_t i = 0; i < options->labels.count; i++)
        print_option(stream, "label", options->labels.items[i]);
}

char *summary_arguments(const struct options *filters, const char *const *paths)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return NULL;
    print_filters(stream, filters);
    bool ok = true;
    for (struct stat status; ok && *paths; paths++) {
        ok = strcmp(*paths, "-") != 0 && !stat(*paths, &status) && (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode));
        fputs(**paths == '-' ? " ./" : " ", stream);
        words_print_quoted(stream, *paths);
    }
    ok &= !ferror(stream);
    if (!fclose(stream) && ok && text_is_clean(text, size))
        return text;
    free(text);
    return NULL;
}
