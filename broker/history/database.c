#include "broker/history/database.h"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>

#include "broker/history/views.h"
#include "broker/random.h"
#include "common/embed.h"
#include "common/file.h"
#include "common/path.h"
#include "common/text/text.h"

EMBED_FILE(tables_sql, "broker/history/data/tables.sql")

enum {
    APPLICATION_ID = 0x57656972, /* "Weir" */
    LOCK_RETRY_MICROSECONDS = 100,
    LOCK_RETRIES = 60000, /* about ten seconds, with the kernel's timer slack */
    PAGES_CHECKED_AT_EVERY_START = 64,
    USUAL_LOG_PAGES = 1000,
    SHORT_LOG_PAGES = 64,
    LONGEST_PATH = 504, /* SQLite's 512 bytes must have room for "-journal" */
};

bool database_fail(struct database *database, const char *damage, struct error *err)
{
    int code = sqlite3_errcode(database->handle) & 0xFF;
    const char *message = sqlite3_errmsg(database->handle);
    if (damage || code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
        database->damaged = true;
        error_set(err,
                  "the history %s is damaged (%s), and was left untouched. Restore it from a "
                  "backup, or move it and its -wal and -shm files aside to start a new one",
                  database->path, damage ? damage : message);
        err->code = EUCLEAN;
        return false;
    }
    error_set(err, "cannot use the history %s: %s", database->path, message);
    int system_code = sqlite3_system_errno(database->handle);
    if (code == SQLITE_BUSY)
        error_append(err, "; another program has held its write lock for too long");
    else if ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && system_code)
        error_append(err, " (%s)", strerror(system_code));
    return false;
}

/* SQLite's own handler backs off to 100 ms, which starves a session beside a busy one. */
static int wait_for_lock(void *unused, int attempts)
{
    (void)unused;
    usleep(LOCK_RETRY_MICROSECONDS);
    return attempts < LOCK_RETRIES;
}

static bool fail_to_connect(struct database *database, const char *path, struct error *err)
{
    cleanup_free char *real = realpath(path, NULL);
    if (real && strlen(real) > LONGEST_PATH)
        return fail(err,
                    "SQLite cannot open a history whose path is longer than %d bytes; choose a "
                    "shorter one than %s",
                    LONGEST_PATH, real);
    return database_fail(database, NULL, err);
}

static bool connect_to(struct database *database, const char *path, const char *parameters,
                       int flags, struct error *err)
{
    /* Only one thread uses SQLite. Once it has started, these are refused and change nothing. */
    sqlite3_config(SQLITE_CONFIG_SINGLETHREAD);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    cleanup_buffer struct buffer uri = {0};
    buffer_add_string(&uri, "file:");
    for (const char *c = path; *c; c++) {
        buffer_add_char(&uri, '%');
        text_add_hex(&uri, c, 1);
    }
    buffer_add_string(&uri, parameters);
    if (sqlite3_open_v2(uri.data, &database->handle, flags | SQLITE_OPEN_URI, NULL) != SQLITE_OK)
        return fail_to_connect(database, path, err);
    sqlite3_busy_handler(database->handle, wait_for_lock, NULL);
    sqlite3_wal_autocheckpoint(database->handle, 0); /* see lock_checkpoints */
    return true;
}

/* Sets `*is_empty` for a file with nothing in it yet. */
static bool check_format(struct database *database, bool *is_empty, struct error *err)
{
    int64_t application, format, changes;
    if (!database_run(database, "PRAGMA schema_version", &changes, err) ||
        !database_run(database, "PRAGMA application_id", &application, err) ||
        !database_run(database, "PRAGMA user_version", &format, err))
        return false;
    *is_empty = changes == 0;
    if (*is_empty || (application == APPLICATION_ID && format == HISTORY_FORMAT))
        return true;
    database->damaged = true;
    if (application != APPLICATION_ID) {
        error_set(err, "%s is a database, but not a history of Weir's; name another file",
                  database->path);
        err->code = EMEDIUMTYPE;
        return false;
    }
    return fail(err, "the history %s has format %lld, and this Weir reads format %d; upgrade Weir",
                database->path, (long long)format, HISTORY_FORMAT);
}

static bool create_tables(struct database *database, const char *views, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *identity = random_hex(IDENTITY_DIGITS, "an identity for the history", &arena, err);
    if (!identity)
        return false;
    cleanup_buffer struct buffer sql = {0};
    buffer_printf(&sql, "%s %s PRAGMA application_id = %d; PRAGMA user_version = %d;",
                  tables_sql().data, views, APPLICATION_ID, HISTORY_FORMAT);
    buffer_printf(&sql, "INSERT INTO identity VALUES ('%s')", identity);
    return database_run_script(database, sql.data, err);
}

#define USE_LOG "PRAGMA journal_mode = WAL"

/* A change of journal mode does not call the busy handler if it would deadlock. */
static bool set_modes(struct database *database, const char *modes, struct error *err)
{
    for (int attempts = 0; !database_run_script(database, modes, err); attempts++) {
        if (sqlite3_errcode(database->handle) != SQLITE_BUSY || !wait_for_lock(NULL, attempts))
            return false;
    }
    return true;
}

/* Other sessions may be doing the same. */
static bool create(struct database *database, struct error *err)
{
    bool is_empty;
    /* The first lets a prune shrink the file a little at a time, and cannot be chosen later. */
    return set_modes(database, "PRAGMA auto_vacuum = INCREMENTAL; " USE_LOG, err) &&
           database_run_script(database, "BEGIN IMMEDIATE", err) &&
           check_format(database, &is_empty, err) &&
           (!is_empty || create_tables(database, views_definition(), err)) &&
           database_run_script(database, "COMMIT", err);
}

bool database_check(struct database *database, struct error *err)
{
    cleanup_query struct query query = query_start(database, "PRAGMA quick_check(1)");
    if (!query_row(&query))
        return query_done(&query, err);
    return span_is(query_bytes(&query, 0), "ok") ||
           database_fail(database, "its pages are inconsistent", err);
}

/* A new history would delete that log, and share its memory with any session that still runs. The
 * second look is for a session that has created both since the caller's. */
static bool has_left_log(const char *path, struct arena *arena)
{
    struct stat log;
    return stat(arena_printf(arena, "%s-wal", path), &log) == 0 && log.st_size &&
           access(path, F_OK) < 0;
}

/* SQLite would create it readable by all, and takes a file of one byte for an empty one. */
static bool prepare_file(struct database *database, const char *path, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    /* SQLite makes this only after it has written the file's first page. */
    bool was_used = access(arena_printf(&arena, "%s-shm", path), F_OK) == 0;
    struct stat status;
    if (stat(path, &status) == 0) {
        if (!S_ISREG(status.st_mode) || status.st_size == 1)
            return fail(err, "%s is not a history; name another file", path);
        if (status.st_nlink > 1)
            return fail(err,
                        "the history %s has another hard link, and sessions under two names would "
                        "overwrite each other's records. Replace that link with a copy",
                        path);
        return status.st_size || !was_used || database_fail(database, "it has been emptied", err);
    }
    if (has_left_log(path, &arena))
        return fail(err,
                    "the history %s is missing, but its -wal file has records. Put it back, or "
                    "move its -wal and -shm files aside too to start a new one",
                    path);
    return (make_directories(path_parent(&arena, path), 0700, err) &&
            file_write(AT_FDCWD, path, O_CREAT, 0600, SPAN(""), err)) ||
           fail_within(err, "cannot create the history");
}

/* The processes that use SQLite's log must share memory, which those on two machines cannot. */
static bool check_local(const char *path, struct error *err)
{
    static const uint32_t remote[] = {NFS_SUPER_MAGIC,  SMB_SUPER_MAGIC,  CIFS_SUPER_MAGIC,
                                      SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC, AFS_SUPER_MAGIC,
                                      AFS_FS_MAGIC};
    struct statfs system = {0};
    statfs(path, &system);
    for (size_t i = 0; i < COUNT_OF(remote); i++) {
        if ((uint32_t)system.f_type == remote[i])
            return fail(err,
                        "the history %s is on a network file system, where a second machine would "
                        "damage it. Put it on a local disk, with --history or XDG_STATE_HOME",
                        path);
    }
    return true;
}

bool database_open(struct database *database, const char *path, struct error *err)
{
    database->path = copy_string(path);
    bool is_empty;
    int64_t pages;
    database->most_log_pages = USUAL_LOG_PAGES;
    /* NORMAL survives a kill; syncer.c covers a power cut. */
    return prepare_file(database, path, err) && check_local(path, err) &&
           connect_to(database, path, "", SQLITE_OPEN_READWRITE, err) &&
           check_format(database, &is_empty, err) &&
           database_run_script(database,
                               "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -1024;"
                               " PRAGMA journal_size_limit = 8388608",
                               err) &&
           (!is_empty || create(database, err)) &&
           database_run(database, "PRAGMA page_count", &pages, err) &&
           (pages > PAGES_CHECKED_AT_EVERY_START || database_check(database, err)) &&
           set_modes(database, USE_LOG, err); /* a copy by VACUUM INTO has lost it */
}

void database_roll_back(struct database *database)
{
    sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
}

const char *database_log_path(const struct database *database)
{
    return sqlite3_filename_wal(sqlite3_db_filename(database->handle, "main"));
}

void database_keep_log_short(struct database *database)
{
    database->most_log_pages = SHORT_LOG_PAGES;
}

/* Before SQLite 3.51.3, a checkpoint that begins on a log that is wholly copied already can race
 * with a writer that starts the log anew, and corrupt the file. So each checkpoint follows a commit
 * of its own, and this lock keeps other checkpoints from coming between the two. Returns -1 if
 * another process has it. SQLite itself locks nothing in this file. */
static int lock_checkpoints(const struct database *database)
{
    cleanup_fd int fd = open(database_log_path(database), O_RDONLY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 ? take_fd(&fd) : -1;
}

static int note_log_pages(void *context, sqlite3 *handle, const char *name, int pages)
{
    (void)handle, (void)name;
    *(int *)context = pages;
    return SQLITE_OK;
}

bool database_commit(struct database *database, struct error *err)
{
    int most = database->most_log_pages * (database->is_awaited ? 2 : 1);
    bool is_due = most && database->log_pages >= most;
    cleanup_fd int lock = is_due ? lock_checkpoints(database) : -1;
    int pages = 0; /* and so it stays if nothing is written */
    sqlite3_wal_hook(database->handle, note_log_pages, &pages);
    bool committed = database_run(database, "COMMIT", NULL, err);
    sqlite3_wal_hook(database->handle, NULL, NULL);
    database->log_pages = pages ?: database->log_pages;
    if (committed && lock >= 0 && pages >= database->most_log_pages) {
        sqlite3_wal_checkpoint_v2(database->handle, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
        database->log_pages = 0;
    }
    return committed;
}

static bool write_and_checkpoint(struct database *database, int mode)
{
    cleanup_arena struct arena arena = {0};
    struct error ignored;
    return database_run_script(database,
                               arena_printf(&arena, "PRAGMA user_version = %d", HISTORY_FORMAT),
                               &ignored) &&
           sqlite3_wal_checkpoint_v2(database->handle, NULL, mode, NULL, NULL) == SQLITE_OK;
}

/* Truncating holds the write lock, so the bulk is copied first, and nothing is waited for. */
bool database_empty_log(struct database *database)
{
    cleanup_fd int lock = lock_checkpoints(database);
    sqlite3_busy_handler(database->handle, NULL, NULL);
    bool emptied = lock >= 0 && write_and_checkpoint(database, SQLITE_CHECKPOINT_PASSIVE) &&
                   write_and_checkpoint(database, SQLITE_CHECKPOINT_TRUNCATE);
    sqlite3_busy_handler(database->handle, wait_for_lock, NULL);
    return emptied;
}

/* Reading a WAL database creates two files beside it. Where that is impossible and one is missing,
 * as in an archive, nothing can be writing it. */
static bool connect_to_read(struct database *database, const char *real, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    bool is_closed = access(path_parent(&arena, real), W_OK) < 0;
    if (is_closed && access(arena_printf(&arena, "%s-wal", real), F_OK) < 0)
        return connect_to(database, real, "?immutable=1", SQLITE_OPEN_READONLY, err);
    if (!is_closed || access(arena_printf(&arena, "%s-shm", real), F_OK) == 0)
        return connect_to(database, real, "", SQLITE_OPEN_READONLY, err);
    /* Immutable would ignore the log. In exclusive mode, SQLite indexes it in private memory. */
    return connect_to(database, real, "?vfs=unix-none", SQLITE_OPEN_READONLY, err) &&
           database_run_script(database, "PRAGMA locking_mode = EXCLUSIVE", err);
}

bool database_open_read_only(struct database *database, const char *path, struct error *err)
{
    database->path = copy_string(path);
    cleanup_free char *real = realpath(path, NULL); /* SQLite follows links to find its log */
    if (!real || access(real, R_OK) < 0)
        return fail_errno(err, "cannot read the history %s", path);
    bool is_empty;
    if (!connect_to_read(database, real, err) || !check_format(database, &is_empty, err))
        return false;
    if (is_empty) {
        error_set(err, "the history %s is empty", path);
        err->code = ENODATA;
    }
    return !is_empty;
}

bool database_open_in_memory(struct database *database, bool with_views, struct error *err)
{
    database->path = copy_string("in memory");
    return connect_to(database, "history", "?mode=memory", SQLITE_OPEN_READWRITE, err) &&
           database_run_script(
               database,
               "PRAGMA temp_store = MEMORY; PRAGMA page_size = 4096; PRAGMA max_page_count "
               "= 131072",
               err) &&
           create_tables(database, with_views ? views_definition() : "", err);
}

void database_close(struct database *database)
{
    VEC_EACH (known, &database->prepared)
        sqlite3_finalize(known->statement);
    if (database->handle && database->damaged)
        sqlite3_db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close(database->handle);
    free(database->prepared.items);
    free(database->path);
    *database = (struct database){0};
}
