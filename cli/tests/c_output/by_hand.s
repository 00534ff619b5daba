# What hand-written code does and compilers do not. Each function takes two numbers, and `by_hand.c` prints its results.
    .intel_syntax noprefix
    .macro function name
    .globl \name
    .type \name, @function
\name:
    .endm
    .macro end name
    .size \name, . - \name
    .endm
    .text

# The stack pointer is saved in the aligned frame, and the saved registers are found through it.
function saved_in_aligned_frame
    mov rax, rsp
    push rbx
    push rbp
    sub rsp, 96
    and rsp, -64
    mov [rsp + 88], rax
    mov rbx, rdi
    xor ecx, ecx
1:  lea rbp, [rsi + rcx * 2]
    mov [rsp + rcx * 8], rbp
    inc ecx
    cmp ecx, 8
    jb 1b
    and edi, 7
    mov eax, esp
    and eax, 63
    add rax, [rsp + rdi * 8]
    add rax, rbx
    mov rsi, [rsp + 88]
    mov rbp, [rsi - 16]
    mov rbx, [rsi - 8]
    lea rsp, [rsi]
    ret
end saved_in_aligned_frame

function popped_stack_pointer
    push rbp
    mov rax, rsp
    sub rsp, 4
    and rsp, -16
    mov [rsp], rax
    mov rbp, rsp
    lea rsp, [rbp - 32]
    mov [rbp - 32], rdi
    mov [rbp - 24], rsi
    mov rdi, rsp
    call weigh@PLT
    add rax, [rbp - 24]
    mov rsp, rbp
    pop rsp
    pop rbp
    ret
end popped_stack_pointer

# The frame is moved by an amount that may be 0, and reaches into what was taken before.
function displaced_frame
    push rbx
    mov rbx, rsp
    sub rsp, 256
    and rsp, -64
    mov rcx, rdi
    and ecx, 0xc0
    sub rsp, rcx
    sub rsp, 32
    mov [rsp + 16], rbx
    xor ecx, ecx
1:  lea rax, [rsi + rcx]
    mov [rsp + rcx * 8 + 32], rax
    inc ecx
    cmp ecx, 32
    jb 1b
    lea rdi, [rsp + 272]
    call weigh@PLT
    add rax, [rsp + 40]
    mov rsp, [rsp + 16]
    pop rbx
    ret
end displaced_frame

function table_inside
    lea rax, [rip + 1f + 16]
    and edi, 7
    mov eax, [rax + rdi * 4 - 16]
    add eax, [rip + 1f + 4]
    jmp 2f
    .p2align 4
1:  .long 2, 3, 5, 7, 11, 13, 17, 19
2:  mov rdi, rax
    jmp twice@PLT
end table_inside

    .p2align 6
first_half:
    .quad 100, 200
    .type second_half, @object
second_half:
    .quad 300, 400
    .size second_half, 16

function table_outside
    lea rcx, [rip + second_half]
    and edi, 3
    mov rax, [rcx + rdi * 8 - 16]
    and ecx, 63
    add rax, rcx
    movq xmm0, rax
    paddq xmm0, [rip + first_half]
    movq rax, xmm0
    ret
end table_outside

function table_of_another
    mov rax, [rip + pointer]
    and edi, 1
    mov rax, [rax + rdi * 8]
    lea rcx, [rip + 1b]
    and esi, 7
    add eax, [rcx + rsi * 4]
    ret
end table_of_another

function table_past_another
    lea rcx, [rip + first_half]
    and edi, 1
    movzx eax, word ptr [rcx + rdi * 2 + (.Lfar - first_half)]
    ret
end table_past_another

function jump_table_inside
    lea rax, [rip + 1f]
    and edi, 1
    movsxd rcx, dword ptr [rax + rdi * 4]
    add rcx, rax
    jmp rcx
1:  .long 2f - 1b, 3f - 1b
2:  lea eax, [rsi + 5]
    ret
3:  mov eax, 9
    ret
end jump_table_inside
.Lfar:
    .short 61, 67

# The table starts like a return, and is no label for the jump.
function table_beside_jump
    lea rax, [rip + 1f]
    and edi, 1
    mov edi, [rax + rdi * 4]
    mov rcx, [rip + twice@GOTPCREL]
    jmp rcx
1:  .long 0xc3, 6
end table_beside_jump

function return_to_label
    lea rax, [rip + 1f]
    lea rcx, [rip + 2f]
    cmp rdi, rsi
    cmovl rax, rcx
    push rax
    ret
1:  lea rax, [rdi + 1]
    ret
2:  lea rax, [rsi + 2]
    ret
end return_to_label

function return_to_function
    add rdi, rsi
    push [rip + twice@GOTPCREL]
    ret
end return_to_function

function own_address
    call 1f
1:  pop rcx
    and edi, 3
    movzx eax, word ptr [rcx + rdi * 2 + (2f - 1b)]
    ret
2:  .short 1000, 2000, 3000, 4000
end own_address

function variable_from_own_address
    call 1f
1:  pop rcx
    .att_syntax
    mov counter - 1b(%rcx), %rax
    .intel_syntax noprefix
    add rax, rdi
    ret
end variable_from_own_address

function text_after_call
    call 1f
    .asciz "hand-written"
1:  pop rcx
    and edi, 7
    movzx eax, byte ptr [rcx + rdi]
    ret
end text_after_call

function subroutine
    mov rax, rdi
    call 1f
    add rax, rsi
    call 1f
    ret
1:  lea rax, [rax + rax * 2]
    ret
end subroutine

    .data
pointer:
    .quad first_half
counter:
    .quad 77
    .section .note.GNU-stack, "", @progbits
