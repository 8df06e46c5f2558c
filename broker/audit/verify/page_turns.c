#include "broker/audit/verify/page_turns.h"

#include <sqlite3.h>

static sqlite3_pcache_methods2 real;
static bool is_watching;
static _Thread_local bool is_on_same_page;

static sqlite3_pcache_page *fetch(sqlite3_pcache *cache, unsigned page, int creates)
{
    is_on_same_page = false;
    return real.xFetch(cache, page, creates);
}

void page_turns_watch(void)
{
    if (is_watching || sqlite3_config(SQLITE_CONFIG_GETPCACHE2, &real) != SQLITE_OK)
        return;
    sqlite3_pcache_methods2 watched = real;
    watched.xFetch = fetch;
    is_watching = sqlite3_config(SQLITE_CONFIG_PCACHE2, &watched) == SQLITE_OK;
}

bool page_has_turned(void)
{
    bool has_turned = !is_on_same_page;
    is_on_same_page = is_watching;
    return has_turned;
}
