# Code that walks from one symbol into the next, and names that are not C's.
	.text
	.globl	main
main:	push	%rbx
	lea	first(%rip), %rdi
	call	"int"
	mov	%eax, %ebx
	movl	$100, first+4(%rip)
	mov	second(%rip), %esi
	add	"a b;c*/"(%rip), %esi
	lea	format(%rip), %rdi
	mov	%ebx, %edx
	mov	between(%rip), %ecx
	xor	%eax, %eax
	call	printf@PLT
	xor	%eax, %eax
	pop	%rbx
	ret

# Sums five words and doubles each, across four symbols.
	.globl	"int"
"int":	xor	%eax, %eax
	xor	%ecx, %ecx
1:	add	(%rdi,%rcx,4), %eax
	shll	(%rdi,%rcx,4)
	inc	%rcx
	cmp	$5, %rcx
	jne	1b
	ret

	.data
	.balign	16
	.globl	first, second, "a b;c*/"
first:	.long	1
	.size	first, 4
second:	.long	2
	.size	second, 4
between: .long	3, 4
"a b;c*/": .long 5

	.section .rodata
format:	.string	"%d %d %d\n"

	.section .note.GNU-stack, "", @progbits
