/*
 * The budget is a credit with a steady income, of which the programs together spend a fixed part each second. It starts
 * full, so a short recording is read up to eight times as often as an agent is in the long run.
 *
 * One reading can cost minutes of income. What it takes beyond half of the credit is a loan, for which only its own
 * program waits, and half of the income goes to loans while there are any. A program may end before it has repaid, so
 * loans have a limit, beyond which all programs wait.
 *
 * A census has a second credit of the same size, so that it does not thin out the readings that it is to serve.
 */
#include "runtime/task_budget.h"

#include <math.h>

#include "base/macros.h"

/* Of a CPU: 0.1% at 20 Hz. */
#define INCOME_PER_HZ 5e-5
#define HIGHEST_HZ 500
#define SPENDING_NS (15.0 * NS_PER_S)
#define FULL_NS (8 * SPENDING_NS)

#define FIRST_COST_NS NS_PER_MS
#define REPAYING_SHARE 0.5
#define CENSUS_SHARE 0.25
#define MOST_LENT_NS (1.0 * NS_PER_S)

#define FEWEST_TASKS 16
/* A reading's fixed cost is then a small part of the whole. */
#define USUAL_TASKS 128
#define MOST_TASKS 1024
#define READINGS_IN_A_WINDOW 4

static double income_of(const struct task_budget *budget)
{
    return INCOME_PER_HZ * budget->frequency_hz;
}

void task_budget_earn(struct task_budget *budget, uint32_t frequency_hz, uint64_t now_ns)
{
    bool has_begun = budget->frequency_hz;
    budget->frequency_hz = MIN(MAX(frequency_hz, 1), HIGHEST_HZ);
    double elapsed_ns = has_begun ? (double)(now_ns - budget->updated_ns) : 0, full_ns = FULL_NS * income_of(budget);
    if (!has_begun)
        *budget = (struct task_budget){budget->frequency_hz, .credit_ns = full_ns, .census_ns = full_ns};
    double earned_ns = elapsed_ns * income_of(budget), repaid_ns = fmin(earned_ns * REPAYING_SHARE, budget->lent_ns);
    budget->lent_ns -= repaid_ns;
    double saved_ns = fmin(earned_ns * CENSUS_SHARE, full_ns - budget->census_ns);
    budget->census_ns += saved_ns;
    budget->credit_ns = fmin(budget->credit_ns + earned_ns - repaid_ns - fmax(saved_ns, 0), full_ns);
    budget->updated_ns = now_ns;
}

uint64_t task_budget_spend(struct task_budget *budget, uint64_t cpu_ns, size_t program_count)
{
    double affordable_ns = fmax(budget->credit_ns / 2, SPENDING_NS * income_of(budget) / 2);
    double loan_ns = fmin(fmax((double)cpu_ns - affordable_ns, 0), MOST_LENT_NS - budget->lent_ns);
    budget->credit_ns -= (double)cpu_ns - loan_ns;
    budget->lent_ns += loan_ns;
    /* Until all loans are repaid, or its own would be by its equal part. */
    return (uint64_t)(fmin(budget->lent_ns, loan_ns * (double)program_count) / (income_of(budget) * REPAYING_SHARE));
}

uint64_t task_budget_debt_ns(const struct task_budget *budget)
{
    return budget->credit_ns < 0 ? (uint64_t)(-budget->credit_ns / income_of(budget)) + 1 : 0;
}

uint64_t task_budget_census_ns(const struct task_budget *budget)
{
    return budget->census_ns >= FULL_NS * income_of(budget) / 8 ? (uint64_t)budget->census_ns : 0;
}

void task_budget_spend_on_census(struct task_budget *budget, uint64_t cpu_ns)
{
    budget->census_ns -= (double)cpu_ns;
}

size_t task_pace_quota(const struct task_pace *pace)
{
    return pace->quota ?: USUAL_TASKS;
}

/* More readings of fewer tasks tell more, down to where the fixed cost takes over or --frequency is reached. */
static size_t next_quota(size_t quota, double pause_ns, double shortest_ns, double longest_ns)
{
    if (pause_ns > longest_ns)
        return MAX(quota / 2, FEWEST_TASKS);
    if (pause_ns < shortest_ns / 2)
        return MIN(quota * 2, MOST_TASKS);
    if (quota > USUAL_TASKS && pause_ns > shortest_ns * 2)
        return quota / 2;
    return quota < USUAL_TASKS && pause_ns < longest_ns / 4 ? quota * 2 : quota;
}

uint64_t task_pace_next_ns(struct task_pace *pace, const struct task_budget *budget, uint64_t cpu_ns, double share,
                           uint64_t window_ns)
{
    /* A few dear readings, as when tasks are first met, say little of the next, and one long turn would outweigh all
     * the others. The credit has paid for them all the same. */
    pace->cost_ns = MIN(cpu_ns, pace->cost_ns ? pace->cost_ns + pace->cost_ns / 4 : FIRST_COST_NS);
    double cost_ns = (double)pace->cost_ns;
    double rate = fmax(budget->credit_ns / SPENDING_NS, income_of(budget) / 2) * share;
    double pause_ns = cost_ns / rate, shortest_ns = (double)NS_PER_S / budget->frequency_hz;
    pace->quota = next_quota(task_pace_quota(pace), pause_ns, shortest_ns, (double)window_ns / READINGS_IN_A_WINDOW);
    return (uint64_t)fmax(pause_ns, shortest_ns);
}
