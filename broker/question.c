#include "broker/question.h"

#include <stdio.h>
#include <termios.h>

#include "common/buffer.h"

bool user_agrees(const char *question)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
        return false;
    /* What was typed before the question appeared is not an answer to it. */
    if (tcdrain(STDERR_FILENO) < 0 || tcflush(STDIN_FILENO, TCIFLUSH) < 0)
        return false;
    fprintf(stderr, "%s [y/N] ", question);

    /* A byte at a time, since what follows the answer belongs to the command. */
    cleanup_buffer struct buffer answer = {0};
    for (char c; read(STDIN_FILENO, &c, 1) == 1; buffer_add_char(&answer, c)) {
        if (c == '\n' || c == '\r')
            return strcasecmp(buffer_string(&answer), "y") == 0 ||
                   strcasecmp(buffer_string(&answer), "yes") == 0;
    }
    fputc('\n', stderr);
    return false;
}
