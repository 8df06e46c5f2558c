#include "shell-shim/files/clerk.h"

#include <sys/eventfd.h>

#include "common/process.h"
#include "shell-shim/files/pass.h"
#include "shell-shim/sandbox/capabilities.h"
#include "shell-shim/sandbox/landlock.h"

static void await_loop(struct clerk *clerk)
{
    while (sem_wait(&clerk->may_go_on) < 0)
        continue;
}

static int send_on_errand(void *context, int folder, const char *name)
{
    struct pass *pass = context;
    struct clerk *clerk = CONTAINER_OF(pass->aliases, struct clerk, aliases);
    struct errand errand = {pass->change->call.thread, folder, name};
    pthread_mutex_lock(&clerk->lock);
    clerk->errand = &errand;
    pthread_mutex_unlock(&clerk->lock);
    eventfd_write(clerk->bell, 1);
    await_loop(clerk);
    errno = -errand.result;
    return errand.result < 0 ? -1 : errand.result;
}

/* Takes `fd`, which is -1 unless the call is to return it. */
static void answer(struct clerk *clerk, const struct call *call, int failure, int fd, int flags)
{
    if (fd < 0) {
        call_answer(call, failure);
        return;
    }
    pthread_mutex_lock(&clerk->handing_over);
    if (!call_answer_with_fd(call, fd, flags & O_CLOEXEC))
        call_answer(call, errno);
    close(fd);
    pthread_mutex_unlock(&clerk->handing_over);
}

static void serve(struct clerk *clerk, struct change *change)
{
    struct pass pass = {clerk->plan, &clerk->aliases, &clerk->writers, clerk->began, change};
    pass.walker = (struct walker){change->call.thread, NULL, send_on_errand, &pass};
    pass_run(&pass);

    struct call call = change->call;
    int failure = change->failure, flags = change->flags;
    bool is_done = change->state == CHANGE_DONE, is_returned = !is_done || change->allowed;
    bool is_left = change->is_left_to_caller;
    if (is_done)
        change_close(change);
    pthread_mutex_lock(&clerk->lock);
    if (is_returned)
        STAILQ_INSERT_TAIL(&clerk->returned, change, link);
    clerk->unfinished--;
    pthread_mutex_unlock(&clerk->lock);
    if (is_left)
        call_continue(&call);
    else if (is_done)
        answer(clerk, &call, failure, pass.opened, flags);
    if (is_returned)
        eventfd_write(clerk->bell, 1);
    else
        change_free(change);
}

static struct change *take_first(struct change_queue *queue)
{
    struct change *change = STAILQ_FIRST(queue);
    if (change)
        STAILQ_REMOVE_HEAD(queue, link);
    return change;
}

/* It needs a umask of its own. Its one capability is only in effect while it searches folders. */
static bool confine(const struct plan *plan, struct error *err)
{
    return (unshare(CLONE_FS) == 0 || fail_errno(err, "cannot prepare to change files")) &&
           capabilities_give_up_at_exec(1 << CAP_DAC_OVERRIDE, err) &&
           landlock_confine(plan, landlock_version(), err);
}

static void *work(void *argument)
{
    struct clerk *clerk = argument;
    bool is_confined = confine(clerk->plan, clerk->start_error);
    if (is_confined)
        clerk->start_error = NULL;
    eventfd_write(clerk->bell, 1);
    if (!is_confined)
        return NULL;
    prefer_prompt_wakeups();
    for (;;) {
        struct change *change;
        pthread_mutex_lock(&clerk->lock);
        while (!(change = take_first(&clerk->given)))
            pthread_cond_wait(&clerk->has_work, &clerk->lock);
        pthread_mutex_unlock(&clerk->lock);
        serve(clerk, change);
    }
}

bool clerk_start(struct clerk *clerk, const struct plan *plan, struct error *err)
{
    *clerk = (struct clerk){.plan = plan,
                            .aliases = {plan},
                            .bell = eventfd(0, EFD_CLOEXEC),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .has_work = PTHREAD_COND_INITIALIZER,
                            .handing_over = PTHREAD_MUTEX_INITIALIZER,
                            .start_error = err};
    STAILQ_INIT(&clerk->given);
    STAILQ_INIT(&clerk->returned);
    writers_init(&clerk->writers, plan);
    clock_gettime(CLOCK_REALTIME_COARSE, &clerk->began); /* the clock of files' times */
    eventfd_t unused;
    if (clerk->bell < 0 || sem_init(&clerk->may_go_on, 0, 0) < 0 ||
        (errno = start_detached_thread(work, clerk)) || eventfd_read(clerk->bell, &unused) < 0 ||
        fcntl(clerk->bell, F_SETFL, O_NONBLOCK) < 0)
        return fail_errno(err, "cannot prepare to change files");
    return !clerk->start_error;
}

void clerk_give(struct clerk *clerk, struct change *change)
{
    pthread_mutex_lock(&clerk->lock);
    STAILQ_INSERT_TAIL(&clerk->given, change, link);
    clerk->unfinished++;
    pthread_mutex_unlock(&clerk->lock);
    pthread_cond_signal(&clerk->has_work);
}

struct change *clerk_take(struct clerk *clerk)
{
    pthread_mutex_lock(&clerk->lock);
    struct change *change = take_first(&clerk->returned);
    struct errand *errand = take_pointer(&clerk->errand);
    pthread_mutex_unlock(&clerk->lock);
    if (errand) {
        int fd = proc_follow_link(errand->thread, errand->folder, errand->name);
        errand->result = fd < 0 ? -errno : fd;
        sem_post(&clerk->may_go_on);
    }
    return change;
}

bool clerk_is_idle(struct clerk *clerk)
{
    pthread_mutex_lock(&clerk->lock);
    bool is_idle = !clerk->unfinished && STAILQ_EMPTY(&clerk->returned);
    pthread_mutex_unlock(&clerk->lock);
    return is_idle;
}

void clerk_await_handover(struct clerk *clerk)
{
    pthread_mutex_lock(&clerk->handing_over);
    pthread_mutex_unlock(&clerk->handing_over);
}
