/* What a program says of itself and of its requests: OpenTelemetry's contexts, its environment, and Go's labels. */
#include "base/text.h"
#include "deliver/batch_manifest.h"
#include "elf/thread_local.h"
#include "fake_process.h"
#include "made_elf.h"
#include "process/resource.h"
#include "runtime/go/labels.h"
#include "runtime/otel/record.h"
#include "runtime/runtime.h"

static void check_id(const char *id, size_t digits)
{
    require(!id[0] || (strspn(id, "0123456789abcdef") == digits && !id[digits]));
}

/* Returns whether it has a trace id and a label. */
static bool check_context(struct context_reading *reading)
{
    struct sample_context context = context_reading_finish(reading);
    check_id(context.trace_id, TRACE_ID_DIGITS);
    check_id(context.span_id, SPAN_ID_DIGITS);
    check_id(context.root_span_id, SPAN_ID_DIGITS);
    size_t count = 0;
    struct program_label label, last = {0};
    for (const char *rest = context.labels; sample_context_next_label(&rest, &label); last = label, count++) {
        fuzz_require_clean(label.key);
        fuzz_require_clean(label.value);
        require(label.value[0] && strcmp(last.key, label.key) < 0);
    }
    require(count == reading->count && count <= MAX_PROGRAM_LABELS);
    return context.trace_id[0] && count;
}

static bool check_resource(struct resource_attributes *attributes)
{
    bool has_all = attributes && attributes->service_name && attributes->labels.count;
    if (attributes && attributes->service_name)
        fuzz_require_clean(attributes->service_name);
    for (size_t i = 0; attributes && i < attributes->labels.count; i++) {
        fuzz_require_clean(attributes->labels.items[i].key);
        fuzz_require_clean(attributes->labels.items[i].value);
        require(i < MAX_RESOURCE_LABELS && !label_key_is_reserved(attributes->labels.items[i].key));
    }
    resource_attributes_release(attributes);
    return has_all;
}

static bool run_environment(const uint8_t *bytes, size_t size)
{
    char *text = calloc(size + 1, 1);
    require(text);
    for (size_t i = 0; i < size; i++)
        text[i] = (char)(bytes[i] == '\n' ? 0 : bytes[i]);
    bool has_all = check_resource(resource_attributes_from_environment(text, size));
    free(text);
    return has_all;
}

FUZZ_TARGET(
    otel_environment, run_environment,
    .texts = TEXTS("A=b\nOTEL_SERVICE_NAME=shop\nOTEL_RESOURCE_ATTRIBUTES=team=a%20b, service.version = 1,pod=x"));

/* The memory begins with the process context's header, a slot, and the thread's control block. */
enum {
    HEADER = FAKE_BASE,
    SLOT = HEADER + 32,
    THREAD_POINTER = SLOT + 32,
    HEAP = THREAD_POINTER + 16,
};

static bool run_otel_context(const uint8_t *bytes, size_t size)
{
    static struct runtime_walk walk;
    static struct context_reading reading;
    const struct runtime_ops *ops = runtime_table[RUNTIME_ID_otel];
    fake_process_set(bytes, size);
    struct program *program = program_new(FAKE_PID, 0);
    struct runtime *runtime;
    struct {
        struct runtime_module base;
        struct tls_place place;
    } module = {0};
    require(program &&
            ops->attach(NULL, &(struct runtime_candidate){program, &(struct mapping){0}, &module.base, false},
                        &runtime) == RUNTIME_ATTACHED);
    resource_read_published_at(program->resource, HEADER);
    bool found = false;
    for (uint32_t way = 0; way < 2 * (TLS_DESCRIPTOR + 1); way++) {
        ((struct otel_settings *)&walk.settings)->pointer = (struct tls_place){way / 2, way % 2, SLOT, 0};
        walk.thread_pointer = THREAD_POINTER;
        walk.word_count = 0;
        ops->begin(runtime, &walk, NULL);
        context_reading_reset(&reading);
        ops->read_context(runtime, program, &walk, &reading);
        found |= check_context(&reading);
    }
    found &= check_resource(resource_published(program->resource));
    attachment_free(&runtime->attachment);
    program_release(program);
    return found;
}

static void seed_otel_context(seed_taker *take)
{
    static const char message[] = "\x0a\x24"
                                  "\x0a\x16\x0a\x0cservice.name\x12\x06\x0a\x04shop"
                                  "\x0a\x0a\x0a\x03key\x12\x03\x0a\x01v"
                                  "\x12\x2c\x0a\x1dthreadlocal.attribute_key_map\x12\x0b\x2a\x09\x0a\x07\x0a\x05route";
    struct fake_heap heap = {0};
    fake_heap_reserve(&heap, HEAP - FAKE_BASE);
    fake_heap_write(&heap, HEADER, "OTEL_CTX", 8);
    uint64_t sizes = 2 | (uint64_t)strlen(message) << 32;
    fake_heap_write(&heap, HEADER + 8, (uint64_t[]){sizes, 1, fake_heap_add(&heap, message, sizeof(message))}, 24);
    struct {
        struct otel_record head;
        uint8_t entries[4];
    } record = {{{1}, {2}, 1, 0, 4}, {0, 2, '/', 'a'}};
    uint64_t block = fake_heap_add(&heap, &(uint64_t){fake_heap_add(&heap, &record, sizeof(record))}, 8);
    uint64_t table = fake_heap_add(&heap, (uint64_t[]){1, 0, 1, 0, block, 0}, 48) + 16;
    fake_heap_write(&heap, THREAD_POINTER, (uint64_t[]){table, table}, 16);
    fake_heap_set(&heap, SLOT, 1);
    take(heap.bytes, heap.size);
}

FUZZ_TARGET(otel_context, run_otel_context, seed_otel_context, .keeps_layout = true);

/* The memory begins with the thread's pointer to its g. */
static bool run_go_labels(const uint8_t *bytes, size_t size)
{
    static struct runtime_walk walk;
    static struct context_reading reading;
    fake_process_set(bytes, size);
    bool found = false;
    struct unwind_cursor cursor = {.known = UNWIND_ALL_REGISTERS};
    fake_memory.read(&fake_memory, FAKE_BASE, &cursor.registers[ARCH_TASK_REGISTER]);
    for (unsigned release = 23; release <= 24; release++) {
        walk.settings = go_labels_settings(&(struct go_variables){.release = release, .g.kind = TLS_FIXED}, 0);
        walk.thread_pointer = FAKE_BASE;
        go_labels_begin(&walk, &cursor);
        require(walk.word_count <= RUNTIME_MAX_WORDS);
        context_reading_reset(&reading);
        go_labels_read(walk.words, walk.word_count, &reading);
        found |= check_context(&reading);
    }
    return found;
}

static void add_string(struct fake_heap *heap, uint64_t place, const char *text)
{
    fake_heap_write(heap, place, (uint64_t[]){fake_heap_add(heap, text, strlen(text)), strlen(text)}, 16);
}

/* The same two labels in a slice, and in a map whose second is in an overflow bucket. */
static void seed_go_labels(seed_taker *take)
{
    for (int is_map = 0; is_map <= 1; is_map++) {
        struct fake_heap heap = {0};
        fake_heap_reserve(&heap, 8);
        uint64_t g = fake_heap_reserve(&heap, 368), thread = fake_heap_reserve(&heap, 200);
        uint64_t first = fake_heap_reserve(&heap, 272), second = fake_heap_reserve(&heap, 272);
        uint64_t set = fake_heap_add(&heap, is_map ? (uint64_t[]){2, 0, first} : (uint64_t[]){first, 2, 2}, 24);
        fake_heap_set(&heap, FAKE_BASE, g);
        fake_heap_set(&heap, g + 48, thread);
        fake_heap_set(&heap, thread + 192, g);
        fake_heap_set(&heap, g + 352, is_map ? fake_heap_add(&heap, &set, 8) : set);
        fake_heap_set(&heap, first, 9);
        fake_heap_set(&heap, second, 9);
        fake_heap_set(&heap, first + 264, second);
        add_string(&heap, is_map ? first + 8 : first, "tenant");
        add_string(&heap, is_map ? first + 136 : first + 16, "north");
        add_string(&heap, is_map ? second + 8 : first + 32, "trace_id");
        add_string(&heap, is_map ? second + 136 : first + 48, "0123456789abcdef0123456789ABCDEF");
        take(heap.bytes, heap.size);
    }
}

FUZZ_TARGET(go_labels, run_go_labels, seed_go_labels, .keeps_layout = true);

static bool run_tls_relocations(const uint8_t *bytes, size_t size)
{
    struct error error = {0};
    struct elf_file *file = elf_file_from_memory(bytes, size, &error);
    struct tls_place place = fuzz_succeeded(file, &error) ? thread_local_place(file, 8) : (struct tls_place){0};
    elf_file_release(file);
    return place.kind == TLS_DESCRIPTOR;
}

static void seed_tls_relocations(seed_taker *take)
{
    const Elf64_Rela relocations[] = {{MADE_ELF_FIRST_ADDRESS, ELF64_R_INFO(0, R_X86_64_DTPMOD64), 0},
                                      {MADE_ELF_FIRST_ADDRESS, ELF64_R_INFO(1, R_X86_64_TLSDESC), 0}};
    const Elf64_Sym symbols[] = {{0}, {.st_shndx = 2, .st_value = 8}};
    const Elf64_Phdr segments[] = {{PT_LOAD, PF_R | PF_X, .p_filesz = 0x480, .p_memsz = 0x480},
                                   {PT_TLS, PF_R, .p_memsz = 16, .p_align = 8}};
    const struct made_section sections[] = {{".rela.dyn", 0x400, relocations, sizeof(relocations)},
                                            {".dynsym", 0x440, symbols, sizeof(symbols)},
                                            {".segments", 0x480, segments, sizeof(segments)}};
    struct blob image = made_elf(sections, ARRAY_LENGTH(sections));
    Elf64_Ehdr *head = (Elf64_Ehdr *)image.bytes;
    head->e_phoff = sections[2].address;
    head->e_phnum = ARRAY_LENGTH(segments);
    ((Elf64_Shdr *)(image.bytes + head->e_shoff))[3].sh_link = 1;
    take(image.bytes, image.size);
    free(image.bytes);
}

FUZZ_TARGET(tls_relocations, run_tls_relocations, seed_tls_relocations, .keeps_layout = true,
            .sections = TEXTS(".rela", ".dynsym", ".segments"));

static bool run_program_labels(const uint8_t *bytes, size_t size)
{
    struct intern_table keys = {0};
    batch_manifest_program_labels(&(struct batch){.manifest = {(uint8_t *)bytes, size}}, &keys);
    bool has_both = intern_table_count(&keys) == 2;
    intern_table_clear(&keys);
    return has_both;
}

FUZZ_TARGET(program_labels, run_program_labels,
            .texts = TEXTS("{\n \"program_labels\": [\n  \"a\",\n  \"b\"\n ]\n}\n",
                           "{\"program_labels\":[\"a\",\"\\\"\"]}"));
