/* A program's standing gaps. */
#include "model/shared_gap.h"
#include "process/nameless_source.h"
#include "process/program.h"

static size_t find_gap(const struct program *program, const struct coverage_gap *gap)
{
    size_t i = 0;
    while (i < program->gap_count && !coverage_gap_equals(program->gaps[i], gap))
        i++;
    return i;
}

static void leave_gap(const struct program *program, const struct coverage_gap *gap)
{
    if (program->detail != DETAIL_NONE)
        standing_gaps_add_between(program->heir, program->identity, gap, program->start_ns, program->end_ns);
}

static void add_gap(struct program *program, const struct coverage_gap *gap)
{
    if (!gap || program->gap_count == PROGRAM_MAX_GAPS || find_gap(program, gap) < program->gap_count)
        return;
    const struct coverage_gap *copy =
        program->gap_count < PROGRAM_MAX_GAPS - 1 ? shared_gap_hold(gap) : &coverage_no_room;
    if (find_gap(program, copy) == program->gap_count)
        program->gaps[program->gap_count++] = copy;
    leave_gap(program, copy);
}

static void remove_gap(struct program *program, const struct coverage_gap *gap)
{
    size_t index = gap ? find_gap(program, gap) : program->gap_count;
    if (index < program->gap_count) {
        shared_gap_release(program->gaps[index]);
        program->gaps[index] = program->gaps[--program->gap_count];
    }
}

void program_add_gap(struct program *program, const struct coverage_gap *gap)
{
    pthread_mutex_lock(&program->mutex);
    add_gap(program, gap);
    pthread_mutex_unlock(&program->mutex);
}

void program_remove_gap(struct program *program, const struct coverage_gap *gap)
{
    pthread_mutex_lock(&program->mutex);
    remove_gap(program, gap);
    pthread_mutex_unlock(&program->mutex);
}

static bool is_generated(const struct mapping *mapping)
{
    return !mapping->module->file &&
           (!mapping->file.inode || nameless_source_is_generated(mapping->module->source->path));
}

bool program_explains_mapping(const struct program *program, const struct mapping *mapping)
{
    return program->is_32_bit || is_generated(mapping);
}

void program_set_generated_code_gap(struct program *program, const struct coverage_gap *gap)
{
    pthread_mutex_lock(&program->mutex);
    if (program->generated_code_gap != gap) {
        remove_gap(program, program->generated_code_gap);
        program->generated_code_gap = gap;
        add_gap(program, program->has_run_generated_code ? gap : NULL);
    }
    pthread_mutex_unlock(&program->mutex);
}

void program_note_code_run(struct program *program, const struct mapping *mapping)
{
    add_gap(program, mapping->module->source->frames_gap);
    /* The kernel's vsyscall page lies above all user addresses. */
    if (program->has_run_generated_code || mapping->start > INT64_MAX || !is_generated(mapping))
        return;
    program->has_run_generated_code = true;
    add_gap(program, program->generated_code_gap);
}

void program_copy_gaps(struct program *program, const struct window *window, struct coverage *coverage)
{
    if (program->detail == DETAIL_NONE || program->start_ns >= window->end_ns || program->end_ns <= window->start_ns)
        return;
    static const struct coverage_gap stalled = {
        PROFILES_ALL, COVERAGE_PARTIAL,
        "some stacks of blocked threads, live blocks or names of a runtime's frames, since its memory did not answer",
        "check the file server or userfaultfd handler behind its memory"};
    pthread_mutex_lock(&program->mutex);
    if (process_access_stalled_ns(program->access) > window->start_ns)
        coverage_add(coverage, program->identity, &stalled);
    for (size_t i = 0; i < program->gap_count; i++)
        coverage_add(coverage, program->identity, program->gaps[i]);
    pthread_mutex_unlock(&program->mutex);
}

void program_leave_gaps(struct program *program, struct standing_gaps *heir)
{
    pthread_mutex_lock(&program->mutex);
    program->heir = heir;
    for (size_t i = 0; i < program->gap_count; i++)
        leave_gap(program, program->gaps[i]);
    pthread_mutex_unlock(&program->mutex);
}
