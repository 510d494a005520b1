/* Python with a built-in module `linked_queue`, which is to the interpreter what _queue is where that is linked in. It
 * uses only the stable ABI. GET_DOC is the documentation of the real SimpleQueue.get. */
#include <stddef.h>

#ifndef GET_DOC
#define GET_DOC ""
#endif

enum {
    NO_ARGUMENTS = 4,
    STABLE_ABI = 3
};

struct method {
    const char *name;
    void *(*function)(void *module, void *argument);
    int flags;
    const char *doc;
};

struct module_definition {
    long references;
    void *base[4];
    const char *name;
    const char *doc;
    long size;
    struct method *methods;
    void *hooks[4];
};

int Py_BytesMain(int count, char **arguments);
int PyImport_AppendInittab(const char *name, void *(*create)(void));
void *PyModule_Create2(struct module_definition *definition, int abi);
void Py_IncRef(void *object);
void *PyEval_SaveThread(void);
void *PyThread_allocate_lock(void);
int PyThread_acquire_lock(void *lock, int waits);

static void *get(void *module, void *argument)
{
    (void)module, (void)argument;
    void *lock = PyThread_allocate_lock();
    PyEval_SaveThread();
    while (PyThread_acquire_lock(lock, 1))
        continue;
    return NULL;
}

static void *same_module(void *module, void *argument)
{
    (void)argument;
    Py_IncRef(module);
    return module;
}

static void *create_module(void)
{
    static struct method methods[] = {
        {"SimpleQueue", same_module, NO_ARGUMENTS, NULL}, {"get", get, NO_ARGUMENTS, GET_DOC}, {0}};
    static struct module_definition definition = {
        .references = 1, .name = "linked_queue", .size = -1, .methods = methods};
    return PyModule_Create2(&definition, STABLE_ABI);
}

int main(int count, char **arguments)
{
    PyImport_AppendInittab("linked_queue", create_module);
    return Py_BytesMain(count, arguments);
}
