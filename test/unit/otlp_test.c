/* The parts of OTLP that need no receiver. */
#include <stdlib.h>

#include "deliver/endpoint.h"
#include "deliver/otlp/frame_type.h"
#include "deliver/otlp/plan.h"
#include "support/otlp_total.h"
#include "support/property.h"
#include "support/random_profile.h"

static void frames_have_their_runtimes_types(void **state UNUSED)
{
    static const struct {
        const char *type, *module, *name, *system_name, *file;
    } frames[] = {
        {"native", "/usr/lib/libc.so.6", "memmove", "memmove", "memmove-vec.S"},
        {"native", "/bin/a", "a::run", "_ZN1a3runEv", "a.cc"},
        {"native", "/bin/a", "_RESET", "_RESET", ""},
        {"native", "[vdso]", "clock_gettime", "", ""},
        {"kernel", "[kernel.kallsyms]", "schedule", "", ""},
        {"go", "/bin/a", "main.serve", "main.serve", "/src/main.go"},
        {"go", "/bin/a", "runtime.memmove", "", "/go/src/runtime/memmove_amd64.s"},
        {"go", "[go]", "main.serve", "", ""},
        {"rust", "/bin/a", "a::run", "_ZN1a3run17h0123456789abcdefE", ""},
        {"rust", "/bin/a", "a::run", "_RNvCs1234_1a3run", ""},
        {"rust", "/bin/a", "main", "main", "src/main.rs"},
        {"cpython", "[python]", "f", "", "a.py"},
        {"jvm", "[java]", "A.f", "", "A.java"},
        {"v8js", "[javascript]", "f", "", "a.js"},
        {"ruby", "[ruby]", "A#f", "", "a.rb"},
        {"php", "[php]", "f", "", "a.php"},
        {"dotnet", "[dotnet]", "A.F", "", ""},
        {"beam", "[jit]", "lists:map/2", "", ""},
        {"none", "[jit]", "JS:*f /a/1.js", "", ""},
        {"none", "", "[lost]", "", ""},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(frames); i++)
        assert_string_equal(otlp_frame_type(frames[i].module, frames[i].name, frames[i].system_name, frames[i].file)
                                ?: "none",
                            frames[i].type);
}

static void assert_address(const char *upload, const char *backend, const char *origin, const char *path)
{
    struct endpoint endpoint;
    assert_int_equal(endpoint_parse(&endpoint, upload, NULL), 0);
    assert_string_equal(endpoint.backend->name, backend);
    assert_string_equal(endpoint.url.origin, origin);
    assert_string_equal(endpoint.url.path, path);
    endpoint_clear(&endpoint);
}

static void without_an_address_each_transport_has_its_standard_port(void **state UNUSED)
{
    static const char method[] = "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export";
    clearenv();
    assert_address("otlp", "otlp", "http://localhost:4318", "/v1development/profiles");
    assert_address("otlp-grpc", "otlp-grpc", "http://localhost:4317", method);
    setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", 1);
    assert_address("otlp", "otlp-grpc", "http://localhost:4317", method);
    assert_address("otlp=http://a:1/b", "otlp", "http://a:1", "/b");
    clearenv();
}

static void requests_keep_to_any_size_and_hold_each_value_once(unsigned seed)
{
    struct batch *batch = random_batch(rand_r(&seed) % 40, &seed);
    struct request_plan *plan = otlp_plan_new(batch, NULL);
    assert_non_null(plan);
    uint64_t sum = 0;
    for (struct item_range rest = {0, plan->item_count}; rest.first < rest.end;) {
        struct item_range gap = {rest.first, rest.first + 1 + rand_r(&seed) % (rest.end - rest.first)};
        size_t max_bytes = 1 + rand_r(&seed) % 6000;
        struct payload payload;
        assert_int_equal(plan->pack(plan, gap, max_bytes, &payload, NULL), 0);
        assert_in_range(payload.range.end, gap.first + 1, gap.end);
        assert_true(payload.message.size <= max_bytes || payload.range.end == gap.first + 1);
        sum += otlp_total_of_request(payload.message);
        rest.first = payload.range.end;
        payload_clear(&payload);
    }
    assert_int_equal(sum, otlp_total_of_batch(batch));
    plan->free(plan);
    batch_release(batch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_have_their_runtimes_types),
        cmocka_unit_test(without_an_address_each_transport_has_its_standard_port),
        property_test(requests_keep_to_any_size_and_hold_each_value_once, 50),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
