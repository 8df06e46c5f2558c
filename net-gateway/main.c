#include "common/error.h"

int main(void)
{
    return EXIT_WEIR_FAILED;
}
