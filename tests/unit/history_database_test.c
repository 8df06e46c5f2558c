#include "broker/history/database.h"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>

#include "common/file.h"
#include "tests/unit/check.h"

static long file_system = EXT4_SUPER_MAGIC;

/* Takes the C library's place. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
int statfs(const char *path, struct statfs *system)
{
    (void)path;
    *system = (struct statfs){.f_type = file_system};
    return 0;
}

struct place {
    struct arena arena;
    char folder[32];
    struct database database;
};

static void place_free(struct place *place)
{
    database_close(&place->database);
    remove_tree(place->folder);
    arena_free(&place->arena);
}

static const char *path_in(struct place *place, const char *name)
{
    return arena_printf(&place->arena, "%s/%s", place->folder, name);
}

static bool open_place(struct place *place, struct error *err)
{
    *place = (struct place){.folder = "/tmp/weir-test-XXXXXX"};
    CHECK(mkdtemp(place->folder));
    return database_open(&place->database, path_in(place, "h.db"), err);
}

static off_t size_of(struct place *place, const char *name)
{
    struct stat status;
    CHECK(stat(path_in(place, name), &status) == 0);
    return status.st_size;
}

static void grow(struct database *database, int commits)
{
    struct error err;
    for (int i = 0; i < commits; i++) {
        CHECK_OK(database_run(database, "BEGIN IMMEDIATE", NULL, &err), err);
        CHECK_OK(database_run(database, "CREATE TABLE IF NOT EXISTS t (x)", NULL, &err), err);
        CHECK_OK(database_run(database, "INSERT INTO t VALUES (zeroblob(40000))", NULL, &err), err);
        CHECK_OK(database_commit(database, &err), err);
    }
}

TEST(no_checkpoint_comes_between_another_processs_commit_and_its_checkpoint)
{
    CLEANUP(place_free) struct place place;
    struct error err;
    CHECK_OK(open_place(&place, &err), err);
    database_keep_log_short(&place.database);
    off_t before = size_of(&place, "h.db");
    cleanup_fd int other = open(path_in(&place, "h.db-wal"), O_RDONLY);
    CHECK(flock(other, LOCK_EX) == 0);
    grow(&place.database, 120);
    CHECK(!database_empty_log(&place.database));
    CHECK_INT(size_of(&place, "h.db"), before);

    close_fd(&other);
    grow(&place.database, 1);
    CHECK(size_of(&place, "h.db") > 4000000);
    CHECK(database_empty_log(&place.database));
    grow(&place.database, 50);
    CHECK(size_of(&place, "h.db-wal") < 500000);
}

TEST(a_history_on_a_network_file_system_is_refused)
{
    CLEANUP(place_free) struct place place;
    struct error err;
    file_system = NFS_SUPER_MAGIC;
    bool opened = open_place(&place, &err);
    file_system = EXT4_SUPER_MAGIC;
    CHECK(!opened);
    CHECK_CONTAINS(err.message, "Put it on a local disk");
}

TEST(a_link_in_a_read_only_folder_shows_what_is_still_in_the_log)
{
    CLEANUP(place_free) struct place place;
    struct error err;
    CHECK_OK(open_place(&place, &err), err);
    grow(&place.database, 3);
    CHECK(mkdir(path_in(&place, "shelf"), 0700) == 0);
    CHECK(symlink("../h.db", path_in(&place, "shelf/h.db")) == 0);
    CHECK(chmod(path_in(&place, "shelf"), 0500) == 0);
    cleanup_database struct database reader = {0};
    int64_t rows;
    CHECK_OK(database_open_read_only(&reader, path_in(&place, "shelf/h.db"), &err), err);
    CHECK_OK(database_run(&reader, "SELECT count(*) FROM t", &rows, &err), err);
    CHECK_INT(rows, 3);
}
