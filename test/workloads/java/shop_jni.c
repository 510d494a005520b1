/* The native half of Shop.java. It declares the little of JNI that it needs, so it builds without a JDK. */
#include <stdint.h>

enum {
    GET_STATIC_METHOD_ID = 113,
    CALL_STATIC_LONG_METHOD = 135
};

typedef void *const *const *jni_env;
typedef void *method_finder(jni_env env, void *class, const char *name, const char *signature);
typedef int64_t long_caller(jni_env env, void *class, void *method, ...);

static __attribute__((noinline)) uint64_t spin_in_c(uint64_t value)
{
    for (int i = 0; i < 50000; i++)
        value = value * 31 + (value >> 7);
    return value;
}

int64_t Java_shop_Shop_throughC(jni_env env, void *class, int64_t value);
int64_t Java_shop_Shop_throughC(jni_env env, void *class, int64_t value)
{
    void *method = ((method_finder *)(*env)[GET_STATIC_METHOD_ID])(env, class, "calledBack", "(J)J");
    return ((long_caller *)(*env)[CALL_STATIC_LONG_METHOD])(env, class, method, spin_in_c((uint64_t)value)) ^ 1;
}
