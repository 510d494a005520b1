/* A library that starts a JVM in its caller's process, and calls Guest.java. It declares the few entries of JNI's table
 * that it uses, so that it builds and lints without a JDK's headers. */
#include <stddef.h>

enum {
    FIND_CLASS = 6,
    GET_STATIC_METHOD_ID = 113,
    CALL_STATIC_VOID_METHOD = 141,
    REGISTER_NATIVES = 215,
    JNI_VERSION_1_8 = 0x10008,
};

struct vm_option {
    const char *text;
    void *extra;
};

struct vm_arguments {
    int version;
    int option_count;
    struct vm_option *options;
    unsigned char ignores_unknown;
};

struct native_method {
    const char *name;
    const char *signature;
    void (*function)(void);
};

int JNI_CreateJavaVM(void **vm, void ****environment, struct vm_arguments *arguments);

static void ***environment;
static void *guest;

int start_jvm(const char *option, void (*enter_host)(void))
{
    void *vm;
    struct vm_option options[] = {{option, NULL}, {"-XX:-UsePerfData", NULL}};
    if (JNI_CreateJavaVM(&vm, &environment, &(struct vm_arguments){JNI_VERSION_1_8, 2, options, 0}) != 0)
        return -1;
    void *(*find_class)(void *, const char *) = (*environment)[FIND_CLASS];
    int (*register_natives)(void *, void *, const struct native_method *, int) = (*environment)[REGISTER_NATIVES];
    guest = find_class(environment, "Guest");
    return guest ? register_natives(environment, guest, &(struct native_method){"enterHost", "()V", enter_host}, 1)
                 : -1;
}

void call_static(const char *name, int argument)
{
    void *(*find_method)(void *, void *, const char *, const char *) = (*environment)[GET_STATIC_METHOD_ID];
    void (*call)(void *, void *, void *, ...) = (*environment)[CALL_STATIC_VOID_METHOD];
    call(environment, guest, find_method(environment, guest, name, "(I)V"), argument);
}
