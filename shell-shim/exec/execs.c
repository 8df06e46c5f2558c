#include "shell-shim/exec/execs.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/path.h"
#include "shell-shim/exec/repository.h"
#include "shell-shim/exec/sharing.h"
#include "shell-shim/limits/limiter.h"
#include "shell-shim/process/attempt.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/process/lineage.h"
#include "shell-shim/process/restart.h"
#include "shell-shim/process/tell.h"
#include "shell-shim/timeout.h"

enum {
    TRACE_OPTIONS = PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD,
    TRACE_OFFSPRING = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE,
    SYSTEM_CALL_STOP = SIGTRAP | 0x80,
    HELD_CHECK_MILLISECONDS = 50,
};

bool execs_init(struct execs *execs, const struct plan *plan, struct channel *broker,
                struct error *err)
{
    execs->identifier.plan = plan;
    execs->lock = plan->exec_lock;
    execs->traces_all = restart_wants_all_traced(plan) || limiter_wants_forks(plan);
    execs->broker = execs->tickets.broker = broker;
    return tasks_init(&execs->tasks, broker, plan, err);
}

static void refuse_untraceable(struct execs *execs, const struct call *call, const char *why)
{
    cleanup_arena struct arena arena = {0};
    const char *cwd = proc_link(call->thread, "cwd", &arena);
    struct exec_request request = {.unverified = why, .installed_as = "", .cwd = cwd ? cwd : "/"};
    request.path = path_absolute(&arena, request.cwd, attempt_path(call, &arena));
    request.called_as = path_name(request.path);
    attempt_arguments(call, &request.argv, &request.argc, &arena);
    /* A search along PATH tries files that do not exist, and those are not actions. Nor is the call
     * of a process that has been killed. */
    cleanup_fd int file = attempt_open(call->thread, AT_FDCWD, request.path);
    if ((call->number == SYS_execve && file < 0 && errno == ENOENT) || !call_is_waiting(call)) {
        call_answer(call, ENOENT);
        return;
    }
    struct error ignored;
    lineage_get(call->thread, &request.parent, &request.run, &ignored);
    tasks_collect(&execs->tasks);
    tickets_ask(&execs->tickets, &request,
                (struct ticket){.kind = TICKET_UNTRACEABLE, .pid = call->thread, .call = *call});
}

/* Being named as a thread's tracer is not enough: a child can make the shim that with
 * PTRACE_TRACEME, which gives no stop at exec. Only a seized thread can be interrupted. A process's
 * first thread is spared that, as its id cannot pass to another until the shim has seen it end. */
static bool is_seized(const struct execs *execs, pid_t thread)
{
    const struct task *task = tasks_find(&execs->tasks, thread);
    return (task && task->traced && task->pidfd >= 0) ||
           ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0;
}

static bool trace(struct execs *execs, const struct call *call)
{
    long options = TRACE_OPTIONS | (execs->traces_all ? TRACE_OFFSPRING : 0);
    if (ptrace(PTRACE_SEIZE, call->thread, 0, options) == 0 || is_seized(execs, call->thread))
        return true;
    if (attempt_is_check(call)) {
        call_continue(call);
        return false;
    }
    refuse_untraceable(execs, call,
                       proc_status(call->thread, "TracerPid") > 0
                           ? "a debugger or tracer is attached to its caller"
                           : "this machine does not let Weir trace its caller");
    return false;
}

/* Ends an early ticket's wait. Unless its task now holds its number, its action never starts. */
static void deliver_early(struct execs *execs, pid_t pid)
{
    struct ticket *ticket = tickets_find_early(&execs->tickets, pid);
    if (!ticket)
        return;
    ticket->kind = TICKET_STOPPED;
    cleanup_buffer struct buffer reply = ticket->reply;
    ticket->reply = (struct buffer){0};
    if (ticket->reply_type)
        execs_on_reply(execs, (struct message){ticket->reply_type, {buffer_span(&reply)}});
}

/* The broker can decide while the kernel loads the program. The verdict counts only if the stopped
 * program then gives the very same request. This is done where that is all but certain, since a
 * wrong guess leaves an action that failed to start: for a known binary, and a process's first
 * thread. */
static void ask_early(struct execs *execs, struct task *task, struct exec_request *request,
                      struct arena *arena)
{
    struct error ignored;
    if (task->script || execs->directories_shared ||
        !(request->cwd = proc_link(task->pid, "cwd", arena)) ||
        !lineage_get(task->pid, &request->parent, &request->run, &ignored))
        return;
    struct ticket ticket = {.kind = TICKET_EARLY, .pid = task->pid};
    tasks_collect(&execs->tasks); /* which frees the task, if it has been killed */
    tickets_ask(&execs->tickets, request, ticket);
}

static struct task *note_traced(struct execs *execs, pid_t thread)
{
    /* A task that has ended may have had this id. */
    if (tasks_find(&execs->tasks, thread))
        tasks_collect(&execs->tasks);
    struct task *task = tasks_find_or_add(&execs->tasks, thread);
    task->traced = true;
    return task;
}

void execs_on_exec(struct execs *execs, const struct call *call)
{
    deliver_early(execs, call->thread); /* its last exec failed */
    pid_t process = flights_admit(&execs->flights, call);
    if (!process || !trace(execs, call))
        return;
    flights_begin(&execs->flights, call->thread, process);
    cleanup_arena struct arena arena = {0};
    struct exec_request request = {.unverified = ""};
    bool foreseen = !attempt_is_check(call) &&
                    identify_known(&execs->identifier, attempt_path(call, &arena), &request) &&
                    attempt_arguments(call, &request.argv, &request.argc, &arena);
    call_continue(call);

    struct task *task = note_traced(execs, call->thread);
    if (process == call->thread && task_open_pidfd(task) && foreseen)
        ask_early(execs, task, &request, &arena);
}

static bool will_stop(pid_t thread)
{
    return ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0 && thread_has_memory(thread);
}

/* A thread's offspring can be traced before the shim has heard of it. */
static struct task *find_traced(struct execs *execs, pid_t thread)
{
    struct task *task = tasks_find(&execs->tasks, thread);
    if (task && task->traced)
        return task;
    return execs->traces_all && ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0
               ? note_traced(execs, thread)
               : NULL;
}

/* A process can have only one tracer, so the shim lets go before another may attach. */
void execs_on_ptrace(struct execs *execs, const struct call *call)
{
    pid_t target = (uint32_t)call->args[0] == PTRACE_TRACEME ? call->thread : (pid_t)call->args[1];
    struct task *task = target > 0 ? find_traced(execs, target) : NULL;
    if (!task || (task->state == TASK_RUNNING && !will_stop(target))) {
        call_continue(call);
    } else if (target == call->thread) {
        /* It cannot stop while it waits for this answer, so it stops first and then calls again. */
        vec_push(&task->tracers, *call);
        call_answer(call, RESTART_CALL);
    } else {
        vec_push(&task->tracers, *call);
    }
}

void execs_on_shared_directory(struct execs *execs, const struct call *call)
{
    execs->directories_shared = true;
    call_continue(call);
}

/* Links the request to the script that the same process ran before, if it names that. */
static void follow_script(struct task *task, struct exec_request *request)
{
    for (size_t i = 1; task->script && !request->interprets && i < request->argc; i++) {
        if (string_equal(request->argv[i], task->script) &&
            task->script_exec < task->actions.count) {
            request->interprets = task->actions.items[task->script_exec].action;
            request->interpreted_argument = i;
        }
    }
    bool is_script = request->interpreter.word_count > 0;
    if (is_script || !request->interprets) {
        task->script_exec = task->actions.count;
        free(task->script);
        task->script = is_script ? copy_string(request->argv[0]) : NULL;
    }
}

/* For the record of a refusal, from what can be known without the process's memory. */
static void describe_unverified(pid_t pid, const struct image *image, struct exec_request *request,
                                struct arena *arena)
{
    const char *cwd = proc_link(pid, "cwd", arena);
    const char *path = proc_link(pid, "exe", arena);
    request->called_as = proc_name(pid, arena);
    request->path = path ? path : arena_printf(arena, "(%s)", request->called_as);
    request->installed_as = "";
    request->interpreter.word_count = 0;
    request->cwd = cwd ? cwd : "/";
    request->argv = image->argv ? image->argv : &request->path;
    request->argc = image->argv ? image->argc : 1;
}

/* What comes before the request's own arguments may be options of the dynamic loader. */
static override_set find_overrides(const struct plan *plan, const struct image *image,
                                   const struct exec_request *request)
{
    override_set found = overrides_in(image->env, (const char *const *)plan->env);
    for (size_t i = 0; i < image->argc - request->argc; i++)
        found |= override_of_loader_option(image->argv[i]);
    return found;
}

static void judge(struct execs *execs, struct task *task)
{
    cleanup_arena struct arena arena = {0};
    cleanup_image struct image image = {0};
    struct exec_request request = {.unverified = ""};
    struct error err;
    if (!lineage_get(task->pid, &request.parent, &request.run, &err) ||
        !image_read(&image, task->pid, &arena, &err) ||
        (execs->directories_shared && !sharing_check(task->pid, &err)) ||
        !identify_image(&execs->identifier, &image, &request, &arena, &err)) {
        if (ptrace(PTRACE_GETEVENTMSG, task->pid, 0, &(unsigned long){0}) < 0) {
            kill(task->pid, SIGKILL); /* it is dying already; this makes sure */
            return;
        }
        request.unverified = err.message;
        describe_unverified(task->pid, &image, &request, &arena);
    } else {
        task->overrides = find_overrides(execs->identifier.plan, &image, &request);
    }
    task->run = request.run;
    follow_script(task, &request);
    const struct ticket *early = tickets_find_early(&execs->tickets, task->pid);
    task->ticket = early && ticket_asked(early, &request)
                       ? early->number
                       : tickets_ask(&execs->tickets, &request, (struct ticket){.pid = task->pid});
}

static void on_exec_stop(struct execs *execs, pid_t pid)
{
    /* Whatever has ended is reported before this is decided, as ask_early has seen to. */
    if (!tickets_find_early(&execs->tickets, pid))
        tasks_collect(&execs->tasks);

    /* A thread that execs takes its process's id. */
    unsigned long former = pid;
    ptrace(PTRACE_GETEVENTMSG, pid, 0, &former);
    struct task *thread = (pid_t)former != pid ? tasks_find(&execs->tasks, former) : NULL;
    if (thread)
        tasks_finish(&execs->tasks, thread, STATUS_UNKNOWN);

    struct task *task = tasks_find_or_add(&execs->tasks, pid);
    task->traced = true;
    task->state = TASK_AWAITING_VERDICT;
    task->ticket = 0;
    task_open_pidfd(task); /* before its ticket, so that those of one exit note only rise */
    judge(execs, task);
}

/* Lets a stopped task run. It stays traced if all are, or if that is the only way to learn its
 * status, unless another wants to trace it. */
static void resume(struct execs *execs, struct task *task, int signal, bool job_stopped)
{
    bool has_outcome = task->actions.count > 0;
    bool release =
        task->state == TASK_RUNNING && (!execs->traces_all || task->tracers.count) &&
        (!has_outcome || ((tasks_can_watch(&execs->tasks, task) || task->tracers.count) &&
                          tasks_watch(&execs->tasks, task)));
    if (!release) {
        int request = task->state == TASK_REFUSING ? PTRACE_SYSCALL : PTRACE_CONT;
        ptrace(job_stopped ? PTRACE_LISTEN : request, task->pid, 0, signal);
    } else if (ptrace(PTRACE_DETACH, task->pid, 0, signal) == 0) {
        task->traced = false;
    }
    task_admit_tracers(task);
    if (!task->traced && !has_outcome)
        tasks_finish(&execs->tasks, task, STATUS_UNKNOWN);
}

/* Whatever exec the thread had begun is over, one way or the other. */
static void after_exec(struct execs *execs, pid_t pid, bool all_threads)
{
    deliver_early(execs, pid);
    cleanup_vec struct calls released = {0};
    flights_end(&execs->flights, pid, all_threads, &released);
    VEC_EACH (call, &released.all) {
        if (call_is_waiting(call))
            execs_on_exec(execs, call);
    }
}

/* NULL if it was killed while it waited. Its id may be another's by now, with another ticket. */
static struct task *waiting_task(const struct execs *execs, const struct ticket *ticket)
{
    struct task *task = tasks_find(&execs->tasks, ticket->pid);
    return task && task->state == TASK_AWAITING_VERDICT && task->ticket == ticket->number ? task
                                                                                          : NULL;
}

/* No signal but SIGKILL ends a process while it is stopped for its tracer, so the shim looks for
 * those that wait. Such a process dies as soon as it is refused. */
static void withdraw_unwanted(struct execs *execs)
{
    execs->held_due = 0;
    VEC_EACH (ticket, &execs->tickets.open) {
        if (!ticket->held)
            continue;
        struct task *task = waiting_task(execs, ticket);
        if (task && !(task->interrupted = has_fatal_signal_pending(task->pid))) {
            execs->held_due = steady_milliseconds() + HELD_CHECK_MILLISECONDS;
            continue;
        }
        ticket->held = false;
        queue_message(execs->broker, MESSAGE_WITHDRAW, NUMBERS(ticket->number), NULL);
    }
}

int execs_timeout(const struct execs *execs)
{
    enum {
        RECHECK_MILLISECONDS = 5
    };
    int timeout = timeout_sooner(tasks_timeout(&execs->tasks), timeout_until(execs->held_due));
    return timeout_sooner(timeout, flights_keep_calls(&execs->flights) ? RECHECK_MILLISECONDS : -1);
}

void execs_check_waits(struct execs *execs)
{
    if (tasks_timeout(&execs->tasks) == 0)
        tasks_collect_ended(&execs->tasks);
    if (timeout_until(execs->held_due) == 0)
        withdraw_unwanted(execs);
    pid_t thread = flights_find_over(&execs->flights);
    if (thread)
        after_exec(execs, thread, false);
}

bool is_job_stop(int status)
{
    return status >> 16 == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP;
}

void execs_on_stop(struct execs *execs, pid_t pid, int status)
{
    int event = status >> 16;
    int signal = WSTOPSIG(status);
    struct task *task = tasks_find(&execs->tasks, pid);
    if (execs->traces_all && event == PTRACE_EVENT_STOP && !(task && task->traced))
        task = note_traced(execs, pid); /* the first stop of a new thread or process */
    if (task)
        restart_on_stop(execs->identifier.plan, pid, !event && signal != SYSTEM_CALL_STOP,
                        &task->restart);
    if (event == PTRACE_EVENT_EXEC)
        on_exec_stop(execs, pid);
    else if (!task || (signal == SYSTEM_CALL_STOP && !image_is_refusing(pid)))
        kill(pid, SIGKILL); /* its file was changed under the refusal's code */
    else if (event)
        resume(execs, task, 0, is_job_stop(status));
    else
        resume(execs, task, signal == SYSTEM_CALL_STOP ? 0 : signal, false);
    after_exec(execs, pid, event == PTRACE_EVENT_EXEC);
}

int execs_on_end(struct execs *execs, pid_t pid, int status)
{
    struct task *task = tasks_find(&execs->tasks, pid);
    if (task && task->state == TASK_REFUSING && !task->interrupted)
        status = W_EXITCODE(EXIT_REFUSED, 0);
    bool was_waiting = task && task->state == TASK_AWAITING_VERDICT;
    if (task)
        tasks_finish_reaped(&execs->tasks, task, status);
    if (was_waiting) /* ahead of the end of its run */
        withdraw_unwanted(execs);
    after_exec(execs, pid, true);
    return exit_status_of(status);
}

/* For a process that cannot be made to print its own refusal. */
static void print_for(pid_t thread, struct span message)
{
    if (!tell_thread(thread, message))
        tell_session(message);
}

static void refuse(struct execs *execs, struct task *task, struct span message)
{
    task->state = TASK_REFUSING;
    struct error ignored;
    if (image_replace_with_refusal(task->pid, message) &&
        task_give_token(task, execs->lock, TOKEN_REFUSING, &ignored)) {
        resume(execs, task, 0, false);
    } else {
        print_for(task->pid, message);
        kill(task->pid, SIGKILL);
    }
}

static void on_verdict(struct execs *execs, struct ticket *ticket, struct reader *payload)
{
    int64_t action = reader_int(payload);
    struct span refusal = reader_bytes(payload);
    struct task *task = waiting_task(execs, ticket);
    struct error err;
    if (task && action && lineage_set(task->pid, action, task->run, &err) &&
        task_give_token(task, execs->lock, TOKEN_ALLOWED, &err)) {
        if (task->actions.count == 0)
            tasks_set_newest(&execs->tasks, task);
        vec_push(&task->actions, (struct allowed_exec){action, task->overrides});
        task->state = TASK_RUNNING;
        resume(execs, task, 0, false);
        return;
    }
    if (action)
        queue_message(execs->broker, MESSAGE_OUTCOME, NUMBERS(action, OUTCOME_NOT_STARTED, 0, 0),
                      NULL);
    if (task) {
        refuse(execs, task, action ? span_of(err.message) : refusal);
    } else if (ticket->kind == TICKET_UNTRACEABLE && call_is_waiting(&ticket->call)) {
        print_for(ticket->pid, refusal);
        call_answer(&ticket->call, EPERM); /* unlike EACCES, this ends a search along PATH */
    }
}

static void on_find_repository(struct execs *execs, const struct ticket *ticket,
                               struct reader *payload)
{
    cleanup_arena struct arena arena = {0};
    const char *git_dir = reader_string(payload);
    size_t count;
    const char **directories = read_strings(payload, &count, &arena);

    const struct task *task = waiting_task(execs, ticket);
    cleanup_image struct image image = {0};
    struct error ignored;
    const char *found = task && image_read(&image, task->pid, &arena, &ignored)
                            ? repository_find(&image, git_dir, directories, count, &arena)
                            : "";
    tasks_collect(&execs->tasks);
    queue_message(execs->broker, MESSAGE_REPOSITORY, NUMBERS(ticket->number), found);
}

static void on_held(struct execs *execs, struct ticket *ticket, struct reader *payload)
{
    const struct task *task = waiting_task(execs, ticket);
    if (task)
        tell_thread(task->pid, reader_bytes(payload));
    ticket->held = true;
    if (!task || !execs->held_due)
        execs->held_due = steady_milliseconds();
}

void execs_on_reply(struct execs *execs, struct message message)
{
    struct span whole = message.payload.rest;
    struct ticket *ticket = tickets_find(&execs->tickets, reader_int(&message.payload));
    if (!ticket)
        return;
    if (ticket->kind == TICKET_EARLY) {
        ticket->reply_type = message.type;
        buffer_resize(&ticket->reply, 0); /* a verdict may follow the news that it is held */
        buffer_add(&ticket->reply, whole.data, whole.size);
    } else if (message.type == MESSAGE_HELD) {
        on_held(execs, ticket, &message.payload);
    } else if (message.type == MESSAGE_FIND_REPOSITORY) {
        on_find_repository(execs, ticket, &message.payload);
    } else {
        on_verdict(execs, ticket, &message.payload);
        tickets_close(&execs->tickets, ticket);
    }
}
