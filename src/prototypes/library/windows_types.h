// The type names that have other sizes on Windows.
typedef unsigned short wchar_t;
typedef unsigned short wint_t;
typedef unsigned short wctype_t;
typedef unsigned short wctrans_t;
typedef long long int64_t;
typedef long long intmax_t;
typedef long long intptr_t;
typedef long long ptrdiff_t;
typedef long long ssize_t;
typedef long long off64_t;
typedef long long time_t;
typedef unsigned long long uint64_t;
typedef unsigned long long uintmax_t;
typedef unsigned long long uintptr_t;
typedef unsigned long long size_t;
