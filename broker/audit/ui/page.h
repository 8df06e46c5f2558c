/* The page as one document, the same for the server and for an exported file.
 *
 * In data/page.html, `<link rel="stylesheet" href="page.css">` becomes that file's text, and
 * `<script type="module" src="main.js"></script>` becomes one script: main.js after the modules
 * that it imports, less their `import { a } from "./b.js";` statements and the `export` that starts
 * a line. So top-level names must differ between modules, and an import cannot rename. Each file is
 * listed in page.c. The content security policy allows those two by their hashes, `data:` images,
 * and for the server, requests to itself. */
#pragma once

#include "common/buffer.h"

enum page_use {
    PAGE_SERVED,
    PAGE_EXPORTED, /* it carries its own policy */
};

struct page_parts {
    struct buffer start; /* up to where an export's data goes, before the script */
    struct buffer end;
    struct buffer policy; /* for Content-Security-Policy */
};

/* `parts` is all zeroes. It fails only if the program was built from faulty files. */
bool page_assemble(struct page_parts *parts, enum page_use use, struct error *err) MUST_CHECK;
void page_parts_free(struct page_parts *parts);
#define cleanup_page_parts CLEANUP(page_parts_free)
