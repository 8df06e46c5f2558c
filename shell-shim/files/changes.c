#include "shell-shim/files/changes.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/process/lineage.h"
#include "shell-shim/process/tell.h"
#include "shell-shim/timeout.h"

enum {
    HELD_CHECK_MILLISECONDS = 50,
    LONGEST_RETRY_MILLISECONDS = 20,
    /* A change whose files move during every wait is given up. */
    MOST_ASKINGS = 16,
};

bool changes_start(struct changes *changes, struct runs *runs, struct error *err)
{
    const struct plan *plan = runs->plan;
    if (!file_rules_judge_changes(&plan->file_rules))
        return true;
    *changes = (struct changes){plan, runs->broker, &runs->execs->tasks, runs};
    return clerk_start(&changes->clerk, plan, err);
}

/* For one whose caller has been answered. */
static void conclude(struct changes *changes, struct change *change)
{
    for (size_t i = 0; i < change->allowed; i++) {
        const struct need *need = change->needs.items[i];
        int failure = change->failure ?: need->pass == change->pass ? 0 : ESTALE;
        queue_message(changes->broker, MESSAGE_FS_OUTCOME, NUMBERS(need->action, failure), NULL);
    }
    change_free(change);
}

static void give_up(struct changes *changes, struct change *change, int failure)
{
    call_answer(&change->call, change->failure = failure);
    conclude(changes, change);
}

static void ask(struct changes *changes, struct change *change)
{
    const struct need *need = change->needs.items[change->allowed];
    struct error err;
    if (!lineage_get(change->call.thread, &change->caller, &change->run, &err) ||
        !call_is_waiting(&change->call)) {
        give_up(changes, change, EACCES);
        return;
    }
    tasks_collect(changes->tasks);
    change->ticket = ++changes->last_ticket;
    change->due = 0;
    change->first_ticket = change->first_ticket ?: change->ticket;
    cleanup_buffer struct buffer payload = {0};
    put_numbers_and_text(
        &payload,
        NUMBERS(change->ticket, change->caller, change->run, change->first_ticket, need->access),
        need->path);
    buffer_put_string(&payload, change->from ?: "");
    buffer_put_string(&payload, change->to ?: "");
    channel_queue(changes->broker, MESSAGE_FS_ASK, &payload);
    vec_push(&changes->waiting, change);
}

static void collect(struct changes *changes)
{
    for (struct change *change; (change = clerk_take(&changes->clerk));) {
        if (change->state == CHANGE_DONE) {
            conclude(changes, change);
        } else if (changes->is_ending) {
            give_up(changes, change, EINTR);
        } else if (change->state == CHANGE_BLOCKED) {
            change->due = steady_milliseconds() + MIN(change->pass, LONGEST_RETRY_MILLISECONDS);
            vec_push(&changes->waiting, change);
        } else if (++change->askings > MOST_ASKINGS) {
            give_up(changes, change, EBUSY);
        } else {
            ask(changes, change);
        }
    }
}

/* A program's own Landlock rules would not bind what the clerk does for it. Where there is nothing
 * to judge, as in a review without rules, programs can make their calls themselves. */
static void on_landlock(struct changes *changes, const struct call *call)
{
    const struct file_rules *rules = &changes->plan->file_rules;
    if (file_rules_name(rules, FILE_WRITE) || file_rules_name(rules, FILE_DELETE)) {
        call_answer(call, EOPNOTSUPP);
        return;
    }
    changes->leaves_to_callers = true;
    call_continue(call);
}

bool changes_on_call(struct changes *changes, const struct call *call)
{
    if (!changes->plan)
        return false;
    if (call->number == SYS_execve || call->number == SYS_execveat) {
        clerk_await_handover(&changes->clerk);
        changes_catch_up(changes);
    }
    if (call->number == SYS_landlock_create_ruleset) {
        on_landlock(changes, call);
        return true;
    }
    if (!changes_is_notified(&changes->plan->file_rules, call->number, call->args))
        return false;
    struct change *change = change_from_call(call);
    change->is_left_to_caller = changes->leaves_to_callers;
    if (change->kind == CHANGE_MODE && change->mode & S_ISGID && getuid() == 0) {
        change_free(change);
        return false; /* it is for modes.h, which lets only a folder have that */
    }
    if (change->failure)
        give_up(changes, change, change->failure);
    else
        clerk_give(&changes->clerk, change);
    return true;
}

/* A thread of the shim that serves the API's file calls has no stderr of its own. */
static void tell(const struct change *change, struct span message)
{
    pid_t thread = change->call.thread;
    if (call_is_waiting(&change->call) && tgkill(getpid(), thread, 0) < 0)
        tell_thread(thread, message);
}

static void on_verdict(struct changes *changes, struct change *change, struct reader *payload)
{
    int64_t action = reader_int(payload);
    change->ticket = 0;
    change->is_held = false;
    if (action)
        change->needs.items[change->allowed++]->action = action;
    if (change->is_interrupted) {
        give_up(changes, change, EINTR);
    } else if (!action) {
        struct span refusal = reader_bytes(payload);
        tell(change, refusal);
        runs_note_refusal(changes->runs, change->call.thread, refusal);
        give_up(changes, change, EACCES);
    } else if (change->allowed < change->needs.count) {
        ask(changes, change);
    } else {
        clerk_give(&changes->clerk, change);
    }
}

void changes_on_reply(struct changes *changes, struct message message)
{
    int64_t ticket = reader_int(&message.payload);
    VEC_EACH (entry, &changes->waiting) {
        struct change *change = *entry;
        if (change->ticket != ticket)
            continue;
        if (message.type == MESSAGE_FS_HELD) {
            tell(change, reader_bytes(&message.payload));
            change->is_held = true;
            change->due = steady_milliseconds();
        } else {
            vec_remove(&changes->waiting, entry);
            on_verdict(changes, change, &message.payload);
        }
        return;
    }
}

static void report_write(void *context, int64_t action, const char *path)
{
    struct changes *changes = context;
    tasks_collect(changes->tasks); /* what ended earlier */
    queue_message(changes->broker, MESSAGE_FS_SEEN, NUMBERS(action, FILE_WRITE), path);
}

void changes_catch_up(struct changes *changes)
{
    if (!changes->plan)
        return;
    collect(changes);
    writers_look(&changes->clerk.writers, report_write, changes);
}

void changes_before_reaping(struct changes *changes)
{
    if (!changes->plan)
        return;
    collect(changes);
    siginfo_t next = {0};
    if (writers_exist(&changes->clerk.writers) &&
        waitid(P_ALL, 0, &next, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && next.si_pid &&
        next.si_code != CLD_TRAPPED && next.si_code != CLD_STOPPED)
        changes_catch_up(changes);
}

int changes_fd(const struct changes *changes)
{
    return changes->plan ? changes->clerk.bell : -1;
}

int changes_timeout(const struct changes *changes)
{
    int timeout = -1;
    VEC_EACH (entry, &changes->waiting)
        timeout = timeout_sooner(timeout, timeout_until((*entry)->due));
    return timeout;
}

/* No signal wakes a caller that waits for the shim, so the shim looks for those. */
static bool is_unwanted(const struct change *change)
{
    return !call_is_waiting(&change->call) || has_fatal_signal_pending(change->call.thread);
}

static void check_held(struct changes *changes, struct change *change)
{
    change->is_interrupted = is_unwanted(change);
    change->due = change->is_interrupted ? 0 : steady_milliseconds() + HELD_CHECK_MILLISECONDS;
    if (change->is_interrupted)
        queue_message(changes->broker, MESSAGE_FS_WITHDRAW, NUMBERS(change->ticket), NULL);
}

static void retry(struct changes *changes, struct change *change)
{
    if (is_unwanted(change))
        give_up(changes, change, EINTR);
    else
        clerk_give(&changes->clerk, change);
}

void changes_advance(struct changes *changes, bool is_ready)
{
    eventfd_t unused;
    if (is_ready && eventfd_read(changes->clerk.bell, &unused) == 0) {
        collect(changes);
        writers_settle_doubts(&changes->clerk.writers);
    }
    for (size_t i = changes->waiting.count; i-- > 0;) {
        struct change *change = changes->waiting.items[i];
        if (timeout_until(change->due) != 0)
            continue;
        if (change->is_held) {
            check_held(changes, change);
        } else {
            vec_remove(&changes->waiting, &changes->waiting.items[i]);
            retry(changes, change);
        }
    }
}

void changes_finish(struct changes *changes)
{
    if (!changes->plan)
        return;
    changes->is_ending = true;
    for (collect(changes); !clerk_is_idle(&changes->clerk); collect(changes))
        usleep(1000);
    changes_catch_up(changes);
    while (changes->waiting.count)
        give_up(changes, changes->waiting.items[--changes->waiting.count], EINTR);
}
