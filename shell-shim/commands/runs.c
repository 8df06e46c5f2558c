#include "shell-shim/commands/runs.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "shell-shim/commands/program.h"
#include "shell-shim/commands/spawner.h"
#include "shell-shim/commands/streams.h"
#include "shell-shim/limits/census.h"
#include "shell-shim/process/lineage.h"

enum {
    SWEEP_MILLISECONDS = 5,
    /* For what is killed but does not go, as when another run's debugger holds it. */
    KILL_PATIENCE_MILLISECONDS = 2000,
    EVENTS_PER_TURN = 16,
};

enum run_state {
    RUN_QUEUED,
    RUN_BEGUN,
    RUN_ENDED,
};

struct run {
    struct run_request request;
    struct arena arena;
    struct spawn spawn;
    struct streams streams;
    enum run_state state;
    int exit_status;
    int early_signal; /* one that came before it had a process group, or 0 */
    bool is_killed;
    int64_t kill_until; /* steady milliseconds, or 0 once nothing of it is left */
    bool is_seen;       /* by the latest sweep */
    TAILQ_ENTRY(run) link;
};

bool runs_init(struct runs *runs, struct error *err)
{
    TAILQ_INIT(&runs->all);
    runs->events = epoll_create1(EPOLL_CLOEXEC);
    return epoll_ctl(runs->events, EPOLL_CTL_ADD, runs->spawner, &(struct epoll_event){EPOLLIN}) ==
               0 ||
           fail_errno(err, "cannot prepare to start commands");
}

static struct run *find(const struct runs *runs, int64_t id)
{
    struct run *run;
    TAILQ_FOREACH (run, &runs->all, link) {
        if (run->request.id == id)
            break;
    }
    return run;
}

static void mark_ended(struct runs *runs, struct run *run, int exit_status)
{
    run->state = RUN_ENDED;
    run->exit_status = exit_status;
    runs->has_news = true;
    if (runs->starting == run)
        runs->starting = NULL;
}

/* For items that are a "NAME=value". */
static int order_names_at(const void *first, const void *second)
{
    const char *a = *(const char *const *)first, *b = *(const char *const *)second;
    return span_compare((struct span){a, strcspn(a, "=")}, (struct span){b, strcspn(b, "=")});
}

static void prepare_spawn(const struct plan *plan, struct run *run)
{
    const struct run_request *request = &run->request;
    size_t count = 0, kept = 0;
    while (plan->env[count])
        count++;
    const char **env = arena_new(&run->arena, const char *, count + request->env_count + 1);
    const char **added = arena_copy(&run->arena, request->env, request->env_count, sizeof *added);
    qsort(added, request->env_count, sizeof *added, order_names_at);
    for (size_t i = 0; i < count; i++) {
        if (!bsearch(&plan->env[i], added, request->env_count, sizeof *added, order_names_at))
            env[kept++] = plan->env[i];
    }
    memcpy(env + kept, request->env, request->env_count * sizeof *env);
    run->spawn = (struct spawn){request->cwd, (char *const *)request->argv, (char *const *)env,
                                request->rows > 0};
}

static void begin(struct runs *runs, struct run *run)
{
    int theirs[3];
    prepare_spawn(runs->plan, run);
    run->state = RUN_BEGUN;
    runs->starting = run;
    if (!streams_open(&run->streams, theirs) ||
        !spawner_send(runs->spawner, (struct order){&run->spawn}, theirs)) {
        run->spawn.failure = errno;
        mark_ended(runs, run, EXIT_WEIR_FAILED);
    }
    close_fd(&theirs[STDIN_FILENO]);
}

static void on_run(struct runs *runs, struct reader *payload)
{
    struct run *run = allocate(sizeof *run);
    run->streams = (struct streams){&run->request, runs->broker, runs->events, RUN_WINDOW_BYTES};
    TAILQ_INSERT_TAIL(&runs->all, run, link);
    runs->has_news = true;
    if (!run_request_read(payload, &run->request, &run->arena)) {
        run->spawn.failure = EINVAL;
        mark_ended(runs, run, EXIT_WEIR_FAILED);
    }
}

void runs_note_refusal(struct runs *runs, pid_t thread, struct span refusal)
{
    VEC_EACH (call, &runs->file_calls) {
        if ((*call)->thread == thread)
            (*call)->refusal = arena_span(&(*call)->arena, refusal);
    }
}

static void finish_file_call(struct runs *runs, struct file_call *call)
{
    VEC_EACH (each, &runs->file_calls) {
        if (*each == call)
            vec_remove(&runs->file_calls, each);
    }
    queue_bytes(runs->broker, MESSAGE_FILE_DONE, call->request.id, call->failure,
                call->refusal ? span_of(call->refusal)
                              : (struct span){call->bytes ?: "", call->size});
    arena_free(&call->arena);
    free(call->bytes);
    free(call);
}

static void on_file(struct runs *runs, struct reader *payload)
{
    struct file_call *call = allocate(sizeof *call);
    vec_push(&runs->file_calls, call);
    errno = EINVAL;
    if (file_request_read(payload, &call->request, &call->arena)) {
        call->bytes = reallocate(NULL, call->request.length + 1, 1);
        if (spawner_send(runs->spawner, (struct order){.file_call = call}, NULL))
            return;
    }
    call->failure = errno;
    finish_file_call(runs, call);
}

static void send_signal(const struct runs *runs, struct run *run, int signal)
{
    if (run->state == RUN_QUEUED || run == runs->starting)
        run->early_signal = signal;
    else if (run->state == RUN_BEGUN)
        kill(-run->spawn.pid, signal);
}

static void on_kill(struct runs *runs, struct run *run)
{
    if (run->is_killed)
        return;
    run->is_killed = true;
    if (run->state == RUN_QUEUED) {
        mark_ended(runs, run, 128 + SIGKILL);
        return;
    }
    send_signal(runs, run, SIGKILL);
    run->kill_until = steady_milliseconds() + KILL_PATIENCE_MILLISECONDS;
    runs->killing++;
}

static void on_control(struct runs *runs, struct run *run, int64_t type, struct reader *payload)
{
    int64_t number = reader_int(payload);
    if (type == MESSAGE_RUN_INPUT) {
        streams_add_input(&run->streams, reader_bytes(payload), number);
    } else if (type == MESSAGE_RUN_CREDIT) {
        streams_add_credit(&run->streams, number);
    } else if (type == MESSAGE_RUN_SIGNAL) {
        send_signal(runs, run, number);
    } else if (type == MESSAGE_RUN_RESIZE) {
        run->request.rows = number;
        run->request.columns = reader_int(payload);
        streams_resize(&run->streams, run->request.rows, run->request.columns);
    } else if (type == MESSAGE_RUN_CLOSE) {
        streams_close_output(&run->streams, number == RUN_STDERR);
    } else if (type == MESSAGE_RUN_KILL) {
        on_kill(runs, run);
    }
}

void runs_on_message(struct runs *runs, struct message message)
{
    struct run *run;
    if (runs->events < 0)
        return;
    if (message.type == MESSAGE_RUN)
        on_run(runs, &message.payload);
    else if (message.type == MESSAGE_FILE)
        on_file(runs, &message.payload);
    else if ((run = find(runs, reader_int(&message.payload))))
        on_control(runs, run, message.type, &message.payload);
}

static void take_back_orders(struct runs *runs)
{
    for (struct order order; spawner_receive(runs->spawner, &order);) {
        if (order.file_call)
            finish_file_call(runs, order.file_call);
        else
            mark_ended(runs, CONTAINER_OF(order.spawn, struct run, spawn), EXIT_WEIR_FAILED);
    }
}

void runs_collect(struct runs *runs)
{
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(runs->events, events, COUNT_OF(events), 0);
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            port_on_ready(events[i].data.ptr);
        else
            take_back_orders(runs);
    }
}

static struct run *starting_as(const struct runs *runs, pid_t pid)
{
    return runs->starting && runs->starting->spawn.pid == pid ? runs->starting : NULL;
}

/* The kernel lets the shim trace a process only while the memory which they share is dumpable. The
 * capabilities of both keep the sandbox out meanwhile, and no signal can make either dump it. */
bool runs_on_exec(struct runs *runs, const struct call *call)
{
    const struct run *run = starting_as(runs, call->thread);
    struct error ignored;
    if (!run)
        return false;
    if (run->is_killed || !lineage_set(call->thread, 0, run->request.id, &ignored) ||
        !limiter_admit(runs->limiter, call->thread, &ignored)) {
        kill(call->thread, SIGKILL);
        return true;
    }
    prctl(PR_SET_DUMPABLE, 1);
    execs_on_exec(runs->execs, call);
    prctl(PR_SET_DUMPABLE, 0);
    return true;
}

void runs_on_stop(struct runs *runs, pid_t pid, int status)
{
    if (pid == runs->forked && status >> 16 == PTRACE_EVENT_EXEC) {
        runs->forked = 0;
        runs->has_news = true;
    }
    struct run *run = starting_as(runs, pid);
    if (!run)
        return;
    if (status >> 16 != PTRACE_EVENT_EXEC) {
        if (WSTOPSIG(status) == SIGSTOP)
            kill(pid, SIGCONT); /* or no other run could start */
        return;
    }
    ptrace(PTRACE_SETSIGMASK, pid, sizeof(uint64_t), &runs->plan->blocked_signals);
    runs->starting = NULL;
    runs->has_news = true;
    if (run->early_signal)
        send_signal(runs, run, run->early_signal);
}

bool runs_on_end(struct runs *runs, pid_t pid, int exit_status)
{
    struct run *run;
    TAILQ_FOREACH (run, &runs->all, link) {
        if (run->state == RUN_BEGUN && run->spawn.pid == pid) {
            mark_ended(runs, run, exit_status);
            return true;
        }
    }
    return false;
}

/* A group lies within one run, since each has a session of its own. A signal to a group also
 * reaches a child that is being forked. */
static void kill_if_doomed(struct runs *runs, pid_t pid)
{
    int64_t action, id;
    struct error ignored;
    struct run *run = lineage_get(pid, &action, &id, &ignored) && id ? find(runs, id) : NULL;
    if (!run || !run->kill_until)
        return;
    run->is_seen = true;
    pid_t group = getpgid(pid);
    kill(group > 1 ? -group : pid, SIGKILL);
}

/* Whatever forks and exits to stay ahead leaves a zombie that only the shim can reap. So once a
 * sweep sees nothing of a run, there is nothing. */
static void sweep(struct runs *runs)
{
    cleanup_vec pid_vec pids = {0};
    bool has_all = census_list(&pids);
    VEC_EACH (pid, &pids)
        kill_if_doomed(runs, *pid);
    struct run *run;
    TAILQ_FOREACH (run, &runs->all, link) {
        bool is_gone = has_all && !run->is_seen;
        if (run->kill_until && run->state == RUN_ENDED &&
            (is_gone || steady_milliseconds() > run->kill_until)) {
            run->kill_until = 0;
            runs->killing--;
            runs->has_news = true;
        }
        run->is_seen = false;
    }
}

/* Its outcome goes first, without waiting to share a commit. */
static void finish(struct runs *runs, struct run *run)
{
    const struct spawn *spawn = &run->spawn;
    bool has_tried = spawn->step == SPAWN_EXEC;
    struct error err;
    if (spawn->failure && has_tried) {
        run->exit_status =
            program_explain_failure(spawn->argv[0], spawn->failure, spawn->program_exists, &err);
        if (err.message[0])
            streams_complain(&run->streams, err.message);
    }
    tasks_collect(&runs->execs->tasks);
    streams_close(&run->streams);
    queue_message(runs->broker, MESSAGE_RUN_ENDED,
                  NUMBERS(run->request.id, run->exit_status, run->is_killed,
                          has_tried ? 0 : spawn->failure, spawn->step == SPAWN_ENTER_FOLDER),
                  NULL);
    TAILQ_REMOVE(&runs->all, run, link);
    arena_free(&run->arena);
    free(run);
}

void runs_advance(struct runs *runs)
{
    if (runs->killing)
        sweep(runs);
    if (!runs->has_news)
        return;
    for (struct run *run = TAILQ_FIRST(&runs->all), *next; run; run = next) {
        next = TAILQ_NEXT(run, link);
        if (run->state == RUN_QUEUED && !runs->starting && !runs->forked)
            begin(runs, run);
        if (run->state == RUN_ENDED && !run->kill_until)
            finish(runs, run);
    }
    runs->has_news = false;
}

void runs_flush(struct runs *runs)
{
    struct run *run;
    TAILQ_FOREACH (run, &runs->all, link)
        streams_close(&run->streams);
}

int runs_timeout(const struct runs *runs)
{
    return runs->killing ? SWEEP_MILLISECONDS : -1;
}
