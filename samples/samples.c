/* Small functions that each show one thing the decompiler has to get right. */

struct meter {
    int reads;
    int total;
};

struct node {
    struct node *next;
    long weight;
};

/* Two divisions that share one product. */
int tenths_and_fifths(int value)
{
    return value / 10 + value / 5;
}

/* The quotient is taken with a logical shift by 32. */
int thirds(int a, int b)
{
    return (a + b) / 3;
}

/* The multiplier is one bit too wide, so the dividend is added back. */
int weeks(int days)
{
    return days / 7;
}

/* An unsigned remainder and quotient of 64 bits, in a loop. */
unsigned long long digit_sum(unsigned long long number)
{
    unsigned long long sum = 0;
    for (; number != 0; number /= 10)
        sum += number % 10;
    return sum;
}

/* A small switch, which becomes a jump table. */
int band(int kind, int level)
{
    switch (kind) {
    case 0: return level + 3;
    case 1: return level * 5;
    case 2: return level - 40;
    case 3: return level ^ 0x55;
    case 4: return level << 2;
    default: return -1;
    }
}

/* A hash loop, whose running value the compiler keeps in two registers. */
unsigned fold(const int *values, int count)
{
    unsigned hash = 17;
    for (int i = 0; i < count; i++)
        hash = hash * 31 + (unsigned)values[i];
    return hash;
}

/* The count is loaded before it is stored, and used after. */
int record(struct meter *meter, int amount)
{
    meter->reads += 1;
    meter->total += amount;
    return meter->total / meter->reads;
}

/* The product is computed on every path to the join, but in no block that dominates it. */
unsigned product_after_join(unsigned a, unsigned b, int which, unsigned *out)
{
    if (which > 0)
        out[0] = a * b + 1;
    else
        out[1] = a * b ^ 9;
    return a * b;
}

/* Selections that compile to conditional moves. */
int clamp(int value, int low, int high)
{
    return value < low ? low : value > high ? high : value;
}

/* A walk along a list, with an early exit. */
long weight_up_to(const struct node *node, long limit)
{
    long sum = 0;
    while (node) {
        if (node->weight > limit)
            break;
        sum += node->weight;
        node = node->next;
    }
    return sum;
}

/* Two loop values that change places on every pass. */
unsigned gcd(unsigned a, unsigned b)
{
    while (b != 0) {
        unsigned rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Floating-point parameters beside an integer one. */
double blend(double from, double to, int percent)
{
    return from + (to - from) * percent / 100;
}
