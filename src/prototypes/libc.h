/* The C library, as far as a caller's registers show it: sizes matter, signs and pointees do not.
   A last parameter named printf_format or scanf_format describes the arguments after it. */
typedef void *ptr;
typedef const char *str;

/* Functions that do not return */
_Noreturn void abort(void), exit(int), _exit(int), _Exit(int), quick_exit(int), pthread_exit(ptr), thrd_exit(int),
    __stack_chk_fail(void), __stack_chk_fail_local(void), __chk_fail(void), __fortify_fail(str), __libc_fatal(str),
    __assert_fail(str, str, int, str), __assert_perror_fail(int, str, int, str), __assert(str, str, int),
    __assert_rtn(str, str, int, str), longjmp(ptr, int), _longjmp(ptr, int), siglongjmp(ptr, int),
    __longjmp_chk(ptr, int), err(int, str printf_format, ...), errx(int, str printf_format, ...),
    verr(int, str, ptr), verrx(int, str, ptr), __libc_start_main(ptr, int, ptr, ptr, ptr, ptr, ptr),
    ExitProcess(int), ExitThread(int), _amsg_exit(int);
_Noreturn void _Unwind_Resume(ptr), __cxa_throw(ptr, ptr, ptr), __cxa_rethrow(void), __cxa_bad_cast(void),
    __cxa_bad_typeid(void), __cxa_pure_virtual(void), __cxa_call_unexpected(ptr), _ZSt9terminatev(void),
    __cxa_throw_bad_array_new_length(void), _ZSt17__throw_bad_allocv(void), _ZSt16__throw_bad_castv(void),
    _ZSt28__throw_bad_array_new_lengthv(void), _ZSt25__throw_bad_function_callv(void),
    _ZSt19__throw_logic_errorPKc(str), _ZSt20__throw_length_errorPKc(str), _ZSt20__throw_out_of_rangePKc(str),
    _ZSt21__throw_runtime_errorPKc(str), _ZSt24__throw_invalid_argumentPKc(str), _ZSt20__throw_system_errori(int),
    _ZSt24__throw_out_of_range_fmtPKcz(str printf_format, ...), _ZSt21__glibcxx_assert_failPKciS0_S0_(str, int, str, str);

/* Memory */
ptr malloc(size_t), calloc(size_t, size_t), realloc(ptr, size_t), reallocarray(ptr, size_t, size_t),
    aligned_alloc(size_t, size_t), memalign(size_t, size_t), _Znwm(size_t), _Znam(size_t), sbrk(long),
    mmap(ptr, size_t, int, int, int, off_t), mmap64(ptr, size_t, int, int, int, off_t),
    memcpy(ptr, ptr, size_t), memmove(ptr, ptr, size_t), mempcpy(ptr, ptr, size_t), memset(ptr, int, size_t),
    memchr(ptr, int, size_t), memrchr(ptr, int, size_t), rawmemchr(ptr, int), memccpy(ptr, ptr, int, size_t),
    memmem(ptr, size_t, ptr, size_t), __memcpy_chk(ptr, ptr, size_t, size_t), __memmove_chk(ptr, ptr, size_t, size_t),
    __mempcpy_chk(ptr, ptr, size_t, size_t), __memset_chk(ptr, int, size_t, size_t), __tls_get_addr(ptr),
    __cxa_allocate_exception(size_t), __cxa_begin_catch(ptr), __dynamic_cast(ptr, ptr, ptr, long);
void free(ptr), _ZdlPv(ptr), _ZdaPv(ptr), _ZdlPvm(ptr, size_t), _ZdaPvm(ptr, size_t), bzero(ptr, size_t),
    __bzero(ptr, size_t), explicit_bzero(ptr, size_t), bcopy(ptr, ptr, size_t);
int memcmp(ptr, ptr, size_t), bcmp(ptr, ptr, size_t), posix_memalign(ptr, size_t, size_t), munmap(ptr, size_t),
    mprotect(ptr, size_t, int), madvise(ptr, size_t, int), getpagesize(void);
size_t malloc_usable_size(ptr);

/* Strings and characters */
size_t strlen(str), strnlen(str, size_t), strspn(str, str), strcspn(str, str), strxfrm(ptr, str, size_t), wcslen(ptr),
    wcsnlen(ptr, size_t), mbrtowc(ptr, str, size_t, ptr), wcrtomb(ptr, int, ptr), mbstowcs(ptr, str, size_t),
    wcstombs(ptr, ptr, size_t), mbrlen(str, size_t, ptr), __ctype_get_mb_cur_max(void);
int strcmp(str, str), strncmp(str, str, size_t), strcasecmp(str, str), strncasecmp(str, str, size_t), strcoll(str, str),
    wcscmp(ptr, ptr), wcsncmp(ptr, ptr, size_t), wmemcmp(ptr, ptr, size_t), tolower(int), toupper(int), isalnum(int),
    isalpha(int), isblank(int), iscntrl(int), isdigit(int), isgraph(int), islower(int), isprint(int), ispunct(int),
    isspace(int), isupper(int), isxdigit(int), iswprint(int), iswcntrl(int), iswspace(int), iswalnum(int), towlower(int),
    towupper(int), wcwidth(int), wcswidth(ptr, size_t), mbsinit(ptr), fnmatch(str, str, int), atoi(str), abs(int),
    regcomp(ptr, str, int), regexec(ptr, str, size_t, ptr, int);
ptr strcpy(ptr, str), strncpy(ptr, str, size_t), stpcpy(ptr, str), stpncpy(ptr, str, size_t), strcat(ptr, str),
    strncat(ptr, str, size_t), strdup(str), strndup(str, size_t), strchr(str, int), strrchr(str, int), index(str, int),
    rindex(str, int), strchrnul(str, int), strstr(str, str), strcasestr(str, str), strpbrk(str, str), strtok(ptr, str),
    strtok_r(ptr, str, ptr), strsep(ptr, str), strerror(int), strsignal(int), __strcpy_chk(ptr, str, size_t),
    __stpcpy_chk(ptr, str, size_t), __strcat_chk(ptr, str, size_t), __strncpy_chk(ptr, str, size_t, size_t),
    wcschr(ptr, int), wcscpy(ptr, ptr), wmemchr(ptr, int, size_t), wmemset(ptr, int, size_t), wmemcpy(ptr, ptr, size_t),
    __ctype_b_loc(void), __ctype_tolower_loc(void), __ctype_toupper_loc(void), setlocale(int, str), localeconv(void),
    nl_langinfo(int), gettext(str), dgettext(str, str), dcgettext(str, str, int), dcngettext(str, str, str, long, int),
    textdomain(str), bindtextdomain(str, str);
long strtol(str, ptr, int), strtoul(str, ptr, int), strtoll(str, ptr, int), strtoull(str, ptr, int), atol(str),
    strtoimax(str, ptr, int), strtoumax(str, ptr, int), __isoc23_strtol(str, ptr, int), atoll(str), labs(long),
    __isoc23_strtoul(str, ptr, int), llabs(long);

/* Formatted input and output */
int printf(str printf_format, ...), fprintf(ptr, str printf_format, ...), dprintf(int, str printf_format, ...),
    sprintf(ptr, str printf_format, ...), snprintf(ptr, size_t, str printf_format, ...),
    asprintf(ptr, str printf_format, ...), __printf_chk(int, str printf_format, ...),
    __fprintf_chk(ptr, int, str printf_format, ...), __sprintf_chk(ptr, int, size_t, str printf_format, ...),
    __snprintf_chk(ptr, size_t, int, size_t, str printf_format, ...), __asprintf_chk(ptr, int, str printf_format, ...),
    vprintf(str, ptr), vfprintf(ptr, str, ptr), vsprintf(ptr, str, ptr), vsnprintf(ptr, size_t, str, ptr),
    vasprintf(ptr, str, ptr), __vfprintf_chk(ptr, int, str, ptr), __vsnprintf_chk(ptr, size_t, int, size_t, str, ptr),
    scanf(str scanf_format, ...), fscanf(ptr, str scanf_format, ...), sscanf(str, str scanf_format, ...),
    __isoc99_scanf(str scanf_format, ...), __isoc99_fscanf(ptr, str scanf_format, ...),
    __isoc99_sscanf(str, str scanf_format, ...);
void error(int, int, str printf_format, ...), warn(str printf_format, ...), warnx(str printf_format, ...), perror(str),
    syslog(int, str printf_format, ...), __syslog_chk(int, int, str printf_format, ...);

/* Streams */
ptr fopen(str, str), fopen64(str, str), fdopen(int, str), freopen(str, str, ptr), popen(str, str), tmpfile(void),
    fgets(ptr, int, ptr), fgets_unlocked(ptr, int, ptr), __acrt_iob_func(int);
int fclose(ptr), pclose(ptr), fflush(ptr), fflush_unlocked(ptr), puts(str), fputs(str, ptr), fputs_unlocked(str, ptr),
    putchar(int), putc(int, ptr), fputc(int, ptr), fputc_unlocked(int, ptr), putc_unlocked(int, ptr), getchar(void),
    getc(ptr), fgetc(ptr), getc_unlocked(ptr), ungetc(int, ptr), __overflow(ptr, int), __uflow(ptr), feof(ptr),
    ferror(ptr), fileno(ptr), fseek(ptr, long, int), fseeko(ptr, off_t, int), setvbuf(ptr, ptr, int, size_t),
    __freading(ptr), remove(str), rename(str, str);
size_t fread(ptr, size_t, size_t, ptr), fwrite(ptr, size_t, size_t, ptr), fread_unlocked(ptr, size_t, size_t, ptr),
    fwrite_unlocked(ptr, size_t, size_t, ptr), __fpending(ptr), getline(ptr, ptr, ptr), getdelim(ptr, ptr, int, ptr),
    ftell(ptr), ftello(ptr);
void rewind(ptr), clearerr(ptr), setbuf(ptr, ptr), flockfile(ptr), funlockfile(ptr);

/* Files and processes */
int open(str, int, ...), open64(str, int, ...), openat(int, str, int, ...), fcntl(int, int, ...), fcntl64(int, int, ...),
    ioctl(int, long, ...), creat(str, int), close(int), dup(int), dup2(int, int), pipe(ptr), isatty(int), fsync(int),
    fdatasync(int), ftruncate(int, off_t), ftruncate64(int, off_t), access(str, int), faccessat(int, str, int, int),
    stat(str, ptr), lstat(str, ptr), fstat(int, ptr), stat64(str, ptr), lstat64(str, ptr), fstat64(int, ptr),
    fstatat(int, str, ptr, int), statx(int, str, int, int, ptr), unlink(str), unlinkat(int, str, int), mkdir(str, int),
    rmdir(str), chdir(str), chmod(str, int), fchmod(int, int), chown(str, int, int), fchown(int, int, int),
    link(str, str), symlink(str, str), utime(str, ptr), utimes(str, ptr), umask(int), mkstemp(ptr), closedir(ptr),
    dirfd(ptr), poll(ptr, long, int), select(int, ptr, ptr, ptr, ptr), fork(void), getpid(void), getppid(void),
    getuid(void), geteuid(void), getgid(void), getegid(void), execv(str, ptr), execvp(str, ptr), execve(str, ptr, ptr),
    waitpid(int, ptr, int), kill(int, int), raise(int), system(str), sigaction(int, ptr, ptr), sigemptyset(ptr),
    sigaddset(ptr, int), sigismember(ptr, int), sigprocmask(int, ptr, ptr), setenv(str, str, int), unsetenv(str),
    putenv(str), getopt(int, ptr, str), getopt_long(int, ptr, str, ptr, ptr), atexit(ptr), __cxa_atexit(ptr, ptr, ptr),
    __cxa_guard_acquire(ptr), gethostname(ptr, size_t), tcgetpgrp(int), dlclose(ptr), rand(void), setjmp(ptr),
    _setjmp(ptr), __sigsetjmp(ptr, int);
ssize_t read(int, ptr, size_t), write(int, ptr, size_t), pread(int, ptr, size_t, off_t), pwrite(int, ptr, size_t, off_t),
    pread64(int, ptr, size_t, off_t), pwrite64(int, ptr, size_t, off_t), readv(int, ptr, int), writev(int, ptr, int),
    __read_chk(int, ptr, size_t, size_t), lseek(int, off_t, int), lseek64(int, off_t, int), readlink(str, ptr, size_t),
    sysconf(int), random(void), getrandom(ptr, size_t, int), getxattr(str, str, ptr, size_t), syscall(long, ...);
ptr getenv(str), secure_getenv(str), getcwd(ptr, size_t), realpath(str, ptr), opendir(str), fdopendir(int), readdir(ptr),
    readdir64(ptr), getpwuid(int), getpwnam(str), getgrgid(int), getgrnam(str), signal(int, ptr), dlopen(str, int),
    dlsym(ptr, str), dlerror(void), __errno_location(void), __error(void), _errno(void),
    bsearch(ptr, ptr, size_t, size_t, ptr);
void qsort(ptr, size_t, size_t, ptr), srand(int), srandom(int), __cxa_finalize(ptr), __cxa_guard_release(ptr),
    __cxa_guard_abort(ptr), __cxa_end_catch(void), __cxa_free_exception(ptr), __gmon_start__(void), __main(void);

/* Sockets */
int socket(int, int, int), bind(int, ptr, int), listen(int, int), accept(int, ptr, ptr), connect(int, ptr, int),
    shutdown(int, int), setsockopt(int, int, int, ptr, int), getsockopt(int, int, int, ptr, ptr),
    getaddrinfo(str, str, ptr, ptr);
ssize_t send(int, ptr, size_t, int), recv(int, ptr, size_t, int), sendto(int, ptr, size_t, int, ptr, int),
    recvfrom(int, ptr, size_t, int, ptr, ptr);

/* Time */
long time(ptr), clock(void), mktime(ptr), strftime(ptr, size_t, str, ptr);
int gettimeofday(ptr, ptr), clock_gettime(int, ptr), nanosleep(ptr, ptr), sleep(int), usleep(int), alarm(int);
ptr localtime(ptr), gmtime(ptr), localtime_r(ptr, ptr), gmtime_r(ptr, ptr), ctime(ptr);
void tzset(void);

/* Threads */
int pthread_create(ptr, ptr, ptr, ptr), pthread_join(long, ptr), pthread_detach(long), pthread_once(ptr, ptr),
    pthread_mutex_init(ptr, ptr), pthread_mutex_destroy(ptr), pthread_mutex_lock(ptr), pthread_mutex_trylock(ptr),
    pthread_mutex_unlock(ptr), pthread_mutexattr_init(ptr), pthread_mutexattr_destroy(ptr),
    pthread_mutexattr_settype(ptr, int), pthread_cond_init(ptr, ptr), pthread_cond_destroy(ptr),
    pthread_cond_wait(ptr, ptr), pthread_cond_signal(ptr), pthread_cond_broadcast(ptr), pthread_key_create(ptr, ptr),
    pthread_setspecific(int, ptr), sched_yield(void);
ptr pthread_getspecific(int);
long pthread_self(void);

/* Floating point */
double sqrt(double), cbrt(double), sin(double), cos(double), tan(double), asin(double), acos(double), atan(double),
    sinh(double), cosh(double), tanh(double), asinh(double), acosh(double), atanh(double), exp(double), exp2(double),
    expm1(double), log(double), log2(double), log10(double), log1p(double), floor(double), ceil(double), round(double),
    trunc(double), rint(double), nearbyint(double), fabs(double), erf(double), tgamma(double), lgamma(double),
    pow(double, double), atan2(double, double), fmod(double, double), hypot(double, double), fmin(double, double),
    fmax(double, double), copysign(double, double), remainder(double, double), fma(double, double, double),
    ldexp(double, int), scalbn(double, int), frexp(double, ptr), modf(double, ptr), strtod(str, ptr), atof(str),
    difftime(long, long), drand48(void);
float sqrtf(float), sinf(float), cosf(float), tanf(float), asinf(float), acosf(float), atanf(float), tanhf(float),
    expf(float), exp2f(float), logf(float), log2f(float), log10f(float), floorf(float), ceilf(float), roundf(float),
    truncf(float), rintf(float), fabsf(float), powf(float, float), atan2f(float, float), fmodf(float, float),
    hypotf(float, float), fminf(float, float), fmaxf(float, float), ldexpf(float, int), strtof(str, ptr);
long lround(double), llround(double), lrint(double), llrint(double), lroundf(float), lrintf(float);
void sincos(double, ptr, ptr), sincosf(float, ptr, ptr);
int __popcountdi2(long);
