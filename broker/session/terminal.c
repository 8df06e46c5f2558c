#include "broker/session/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>

#include "common/file.h"
#include "common/messages/protocol.h"

enum {
    CHUNK_BYTES = 16 << 10
};

void terminal_find(struct terminal *terminal)
{
    *terminal = (struct terminal){
        .input = -1, .output = -1, .master = -1, .relaying = PTHREAD_MUTEX_INITIALIZER};
    for (int fd = STDERR_FILENO; fd >= STDIN_FILENO; fd--) {
        if (!isatty(fd))
            continue;
        terminal->fds |= 1U << fd;
        terminal->input = fd;
        if (fd != STDIN_FILENO || terminal->output < 0)
            terminal->output = fd;
    }
    terminal->wanted = terminal->input == STDIN_FILENO && terminal->output == STDOUT_FILENO;
}

bool terminal_in_foreground(const struct terminal *terminal)
{
    /* A terminal that is not Weir's controlling one has no job control to obey. */
    pid_t group = tcgetpgrp(terminal->input);
    return group < 0 || group == getpgrp();
}

bool terminal_has_hung_up(const struct terminal *terminal)
{
    return terminal->fds && tcgetattr(terminal->input, &(struct termios){0}) < 0 && errno == EIO;
}

static void wait_for(int fd, short event)
{
    poll(&(struct pollfd){fd, event, 0}, 1, -1);
}

/* Returns what reading gave, with -EAGAIN for nothing yet. If the user's terminal is gone, output
 * is dropped. */
static ssize_t relay_chunk(struct terminal *terminal)
{
    char bytes[CHUNK_BYTES];
    pthread_mutex_lock(&terminal->relaying);
    ssize_t size = read(terminal->master, bytes, sizeof bytes);
    if (size < 0)
        size = -errno;
    for (ssize_t done = 0; done < size;) {
        ssize_t written = write(terminal->output, bytes + done, size - done);
        if (written >= 0)
            done += written;
        else if (errno == EAGAIN)
            wait_for(terminal->output, POLLOUT);
        else
            break;
    }
    pthread_mutex_unlock(&terminal->relaying);
    return size;
}

/* On a thread, so that a slow or paused terminal holds up no decision. It ends when the last
 * descriptor of the sandbox's side closes. */
static void *relay_output(void *argument)
{
    struct terminal *terminal = argument;
    for (;;) {
        wait_for(terminal->master, POLLIN);
        ssize_t size = relay_chunk(terminal);
        if (size <= 0 && size != -EAGAIN)
            return NULL;
    }
}

/* Stopping Weir stops the relay too, which would hold back the prompt that a job stopped at. */
static void relay_backlog(struct terminal *terminal)
{
    enum {
        MAX_CHUNKS = 32 /* more than a terminal holds, but other processes may go on writing */
    };
    for (int chunks = 0; chunks < MAX_CHUNKS && relay_chunk(terminal) > 0;)
        chunks++;
}

/* No more keys are read until the sandbox has taken those before. */
static void send_keys(int master, short what, void *argument)
{
    (void)what;
    struct terminal *terminal = argument;
    struct buffer *keys = &terminal->keys;
    ssize_t written = keys->size ? write(master, keys->data, keys->size) : 0;
    if (written < 0)
        written = errno == EAGAIN ? 0 : keys->size;
    if (written)
        memmove(keys->data, keys->data + written, keys->size - written);
    buffer_resize(keys, keys->size - written);
    if (keys->size)
        event_add(terminal->room_for_keys, NULL);
    else if (terminal->engaged)
        event_add(terminal->key_typed, NULL);
}

static void read_keys(int input, short what, void *argument)
{
    struct terminal *terminal = argument;
    char *keys = buffer_reserve(&terminal->keys, CHUNK_BYTES);
    ssize_t size = read(input, keys, CHUNK_BYTES);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        return; /* hung up, or in the background: the next engagement reads again */
    if (size > 0) {
        buffer_resize(&terminal->keys, terminal->keys.size + size);
        terminal->suspend_typed = memchr(keys, terminal->saved.c_cc[VSUSP], size);
        terminal->interrupt_typed = memchr(keys, terminal->saved.c_cc[VINTR], size);
    }
    send_keys(terminal->master, what, terminal);
}

/* At once, so that it arrives before the keys that follow. */
static void tell_guest(const struct terminal *terminal, enum message_type type, struct span setting)
{
    cleanup_buffer struct buffer payload = {0};
    buffer_put_bytes(&payload, setting);
    channel_queue(&terminal->guest->channel, type, &payload);
    peer_send(terminal->guest);
}

static void set_modes(const struct terminal *terminal, const struct termios *modes)
{
    if (terminal->guest)
        tell_guest(terminal, MESSAGE_TERMINAL_MODES, (struct span){(void *)modes, sizeof *modes});
    else
        tcsetattr(terminal->master, TCSANOW, modes);
}

void terminal_copy_size(const struct terminal *terminal)
{
    struct winsize size;
    if (terminal->master < 0 || ioctl(terminal->output, TIOCGWINSZ, &size) < 0)
        return;
    if (terminal->guest)
        tell_guest(terminal, MESSAGE_TERMINAL_SIZE, (struct span){(void *)&size, sizeof size});
    else
        ioctl(terminal->master, TIOCSWINSZ, &size);
}

bool terminal_attach(struct terminal *terminal, int master, struct peer *shim,
                     struct event_base *loop, struct error *err)
{
    cleanup_fd int owned = master;
    struct termios modes = {0};
    if (tcgetattr(terminal->input, &modes) < 0 || fcntl(master, F_SETFL, O_NONBLOCK) < 0)
        return fail_errno(err, "cannot set up the sandbox's terminal");
    terminal->master = master;
    terminal->guest = isatty(master) ? NULL : shim;
    modes.c_oflag &= ~OPOST; /* the user's terminal does that until it is raw */
    set_modes(terminal, &modes);
    terminal_copy_size(terminal);
    terminal->key_typed = event_new(loop, terminal->input, EV_READ, read_keys, terminal);
    terminal->room_for_keys = event_new(loop, master, EV_WRITE, send_keys, terminal);
    if ((errno = pthread_create(&terminal->output_thread, NULL, relay_output, terminal))) {
        terminal->master = -1;
        return fail_errno(err, "cannot relay the sandbox's terminal");
    }
    take_fd(&owned);
    return true;
}

/* Going raw would turn an end-of-file that was typed ahead into a NUL. */
static void take_typed_lines(struct terminal *terminal)
{
    struct pollfd typed = {terminal->input, POLLIN, 0};
    struct buffer *keys = &terminal->keys;
    while ((terminal->saved.c_lflag & ICANON) && keys->size < CHUNK_BYTES &&
           poll(&typed, 1, 0) == 1 && typed.revents == POLLIN) {
        ssize_t size = read(terminal->input, buffer_reserve(keys, CHUNK_BYTES), CHUNK_BYTES);
        if (size < 0)
            return;
        buffer_resize(keys, keys->size + size);
        if (size == 0 || keys->data[keys->size - 1] != '\n')
            buffer_add_char(keys, terminal->saved.c_cc[VEOF]);
    }
}

void terminal_engage(struct terminal *terminal)
{
    if (terminal->master < 0 || terminal->engaged)
        return;
    if (!terminal_in_foreground(terminal))
        relay_backlog(terminal);
    /* tcdrain is what raises SIGTTOU in the background, before the shell's own modes are read. */
    if (tcdrain(terminal->input) < 0 || tcgetattr(terminal->input, &terminal->saved) < 0)
        return;
    take_typed_lines(terminal);
    struct termios raw = terminal->saved;
    cfmakeraw(&raw);
    if (tcsetattr(terminal->input, TCSANOW, &raw) < 0)
        return;
    if (!terminal->modes_copied)
        set_modes(terminal, &terminal->saved);
    terminal->modes_copied = terminal->engaged = true;
    terminal_copy_size(terminal);
    send_keys(terminal->master, 0, terminal);
}

void terminal_release(struct terminal *terminal)
{
    if (!terminal->engaged)
        return;
    event_del(terminal->key_typed);
    relay_backlog(terminal);
    if (terminal_in_foreground(terminal))
        tcsetattr(terminal->input, TCSADRAIN, &terminal->saved);
    terminal->engaged = false;
}

void terminal_close(struct terminal *terminal)
{
    if (terminal->master >= 0)
        pthread_join(terminal->output_thread, NULL);
    terminal_release(terminal);
    drop_event(&terminal->key_typed);
    drop_event(&terminal->room_for_keys);
    close_fd(&terminal->master);
    buffer_free(&terminal->keys);
}
