/* Tells when a scan has come to another page. sqlite3_db_status would, but asking it at each row
 * takes a twentieth of a verification. */
#pragma once

#include <stdbool.h>

/* Before SQLite starts. */
void page_turns_watch(void);
/* Whether this thread has fetched a page since the last call. Always true if nothing watches. */
bool page_has_turned(void);
