#include "options/control_spec.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

static bool read_path(const char *text, size_t length, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%.*s", (int)length, text);
    return length && length < PATH_MAX && text[length - 1] != '/';
}

static bool read_descriptor(const char *text, size_t length, int *fd)
{
    *fd = (int)strtol(text, NULL, 10);
    return length && length < 10 && strspn(text, "0123456789") == length;
}

static bool read_spec(const char *text, struct control_spec *spec)
{
    const char *colon = strchr(text, ':');
    if (!colon)
        return false;
    const char *first = colon + 1;
    size_t first_length = strcspn(first, ",");
    const char *second = first[first_length] ? first + first_length + 1 : NULL;
    if (text_starts_with(text, "fifo:")) {
        spec->transport = CONTROL_FIFO;
        return read_path(first, first_length, spec->path) &&
               (!second || !*second || read_path(second, strlen(second), spec->ack_path));
    }
    if (text_starts_with(text, "fd:")) {
        spec->transport = CONTROL_DESCRIPTOR;
        return read_descriptor(first, first_length, &spec->fd) &&
               (!second || read_descriptor(second, strlen(second), &spec->ack_fd));
    }
    return text_starts_with(text, "unix:") && read_path(first, strlen(first), spec->path);
}

int control_spec_parse(const char *text, struct control_spec *spec, struct error *error)
{
    *spec = (struct control_spec){.transport = CONTROL_SOCKET, .fd = -1, .ack_fd = -1};
    return read_spec(text, spec) ? 0 : error_set(error, "expected unix:PATH, fifo:CTL[,ACK] or fd:N[,M]");
}

int control_spec_check(const char *text, struct error *error)
{
    struct control_spec spec;
    return control_spec_parse(text, &spec, error);
}

void control_spec_default_folder(char *folder, size_t folder_bytes)
{
    const char *user_folder = secure_getenv("XDG_RUNTIME_DIR");
    if (geteuid() == 0)
        snprintf(folder, folder_bytes, "/run/quartet");
    else if (user_folder && user_folder[0] == '/')
        snprintf(folder, folder_bytes, "%s/quartet", user_folder);
    else
        snprintf(folder, folder_bytes, "/tmp/quartet-%u", geteuid());
}

void control_spec_default(struct control_spec *spec, unsigned number)
{
    *spec = (struct control_spec){.transport = CONTROL_SOCKET, .fd = -1, .ack_fd = -1};
    control_spec_default_folder(spec->path, sizeof(spec->path));
    size_t length = strlen(spec->path);
    if (number == 1)
        snprintf(spec->path + length, sizeof(spec->path) - length, "/control.sock");
    else
        snprintf(spec->path + length, sizeof(spec->path) - length, "/control-%u.sock", number);
}
