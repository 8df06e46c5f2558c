#include "shell-shim/network/trust.h"

#include "common/file.h"

static const char *const paths[TRUST_FILE_COUNT] = {
    [TRUST_AUTHORITY] = TRUST_AUTHORITY_PATH,
    [TRUST_BUNDLE] = TRUST_BUNDLE_PATH,
    [TRUST_JAVA] = TRUST_JAVA_PATH,
};

bool trust_create(struct trust *trust, const struct plan *plan, struct error *err)
{
    memset(trust->files, -1, sizeof trust->files);
    if (!plan->has_trust_files) {
        trust->asked = true;
        return true;
    }
    mkdir(TRUST_FOLDER, 0755); /* the plan may have made it */
    for (size_t i = 0; i < TRUST_FILE_COUNT; i++) {
        int fd = trust->files[i] = open(paths[i], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        if (fd < 0)
            return fail_errno(err, "cannot give the sandbox %s", paths[i]);
        if (fcntl(fd, F_SETSIG, TRUST_SIGNAL) < 0 || fcntl(fd, F_SETLEASE, F_WRLCK) < 0)
            trust->wanted = true;
    }
    return true;
}

void trust_ask_if_wanted(struct trust *trust, struct channel *broker)
{
    if (trust->wanted && !trust->asked) {
        trust->asked = true;
        queue_message(broker, MESSAGE_WANT_TRUST, NO_NUMBERS, NULL);
    }
}

/* Closing a file ends its lease. */
void trust_fill(struct trust *trust, struct reader *payload)
{
    trust->asked = true;
    for (size_t i = 0; i < TRUST_FILE_COUNT; i++) {
        struct span contents = reader_bytes(payload);
        struct error err;
        if (trust->files[i] >= 0 && !fd_write_all(trust->files[i], contents, &err))
            report("programs in the sandbox will not trust the gateway: %s: %s", paths[i],
                   err.message);
        close_fd(&trust->files[i]);
    }
}
