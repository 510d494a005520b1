#include "model/packages.h"

#include <string.h>

#include "base/macros.h"
#include "base/text.h"

/* clang-format off */
static const char *const folders[] = {
    /* Python */ "/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "/lib/pypy",
    /* Node   */ "/node_modules/", "/share/nodejs/", "/share/node_modules/",
    /* Ruby   */ "/gems/", "/lib/ruby/", "/lib64/ruby/", "/share/ruby/",
    /* PHP    */ "/vendor/", "/share/php/",
    /* Go     */ "/pkg/mod/", "/share/gocode/",
    /* Rust   */ "/.cargo/registry/", "/.cargo/git/", "/cargo/registry/",
};

static const char *const built_in_files[] = {"<frozen ", "node:", "<internal:", "/rustc/", "vendor/"};

/* A Java frame does not say which jar it is from, nor does Rust without debug info say which crate. */
static const char *const name_prefixes[] = {
    "com.sun.", "jakarta.", "kotlin.", "kotlinx.", "scala.", "clojure.", "groovy.", "org.codehaus.", "org.apache.",
    "org.springframework.", "org.eclipse.", "org.glassfish.", "org.jboss.", "org.xnio.", "io.undertow.", "io.netty.",
    "io.grpc.", "io.vertx.", "io.quarkus.", "io.micronaut.", "io.micrometer.", "io.opentelemetry.", "io.lettuce.",
    "io.reactivex.", "reactor.", "akka.", "com.google.common.", "com.google.gson.", "com.google.inject.",
    "com.google.protobuf.", "com.fasterxml.", "com.github.benmanes.", "com.amazonaws.", "software.amazon.",
    "ch.qos.logback.", "org.slf4j.", "org.json.", "org.yaml.", "org.h2.", "org.sqlite.", "org.jooq.", "org.thymeleaf.",
    "org.bouncycastle.", "net.bytebuddy.",
    "tokio::", "hyper::", "axum::", "actix_", "tower::", "futures_", "serde::", "serde_json::", "regex::",
    "regex_automata::", "rayon::", "rayon_core::", "crossbeam_", "boost::", "google::protobuf::",
};

static const char *const library_folders[] = {"/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/"};
/* clang-format on */

static bool starts_with_any(const char *text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (text[0] == prefixes[i][0] && text_starts_with(text, prefixes[i]))
            return true;
    return false;
}

#define STARTS_WITH_ANY(text, prefixes) starts_with_any(text, prefixes, ARRAY_LENGTH(prefixes))

static bool is_in_package_folder(const char *path)
{
    for (size_t i = 0; path[0] && i < ARRAY_LENGTH(folders); i++)
        if (strstr(path, folders[i]))
            return true;
    return false;
}

/* Such as /usr/bin/gunicorn, which an installer wrote to call a package. */
static bool is_launcher(const char *function, const char *file)
{
    const char *name = text_base_name(file);
    return function[0] == '<' && !strchr(name, '.') && name - file >= 5 && strncmp(name - 5, "/bin/", 5) == 0;
}

/* With -trimpath, only the files of other modules have a version. */
static bool is_go_dependency(const char *file)
{
    return text_ends_with(file, ".go") && strstr(file, "@v");
}

bool packages_hold(const char *function, const char *file, const char *module)
{
    bool is_shared_library = strstr(text_base_name(module), ".so") || text_ends_with(module, ".node");
    return is_in_package_folder(file) || STARTS_WITH_ANY(file, built_in_files) || is_launcher(function, file) ||
           is_go_dependency(file) || strstr(function, "$$Lambda") ||
           STARTS_WITH_ANY(function + (function[0] == '<'), name_prefixes) ||
           (is_shared_library && (STARTS_WITH_ANY(module, library_folders) || is_in_package_folder(module)));
}
