# Assembly that is hard to unwind. main calls each of the first five in turn, and each spends its
# time in a loop of its own or in spin.
	.macro function name
	.p2align 4
	.type \name, @function
\name:
	.endm
	.macro burn
	mov $200000, %ecx
9:	dec %ecx
	jnz 9b
	.endm

	.text
# These have no unwind information.
function pushes
	push %rbp
	push %rbx
	sub $40, %rsp
	xor %ebp, %ebp
	burn
	call spin
	add $40, %rsp
	pop %rbx
	pop %rbp
	ret
	.size pushes, . - pushes

function realigns
	push %rbp
	mov %rsp, %rbp
	sub $100, %rsp
	and $-64, %rsp
	burn
	call spin
	leave
	ret
	.size realigns, . - realigns

function keeps_in_rbx
	sub $24, %rsp
	mov %rbx, 8(%rsp)
	mov %rsp, %rbx
	and $-256, %rsp
	burn
	call spin
	mov %rbx, %rsp
	mov 8(%rsp), %rbx
	add $24, %rsp
	ret
	.size keeps_in_rbx, . - keeps_in_rbx

function spin
	burn
	ret
	.size spin, . - spin

# This one keeps its frame address in rax, across a call that saves and changes that register.
function frame_in_rax
	.cfi_startproc
	mov %rsp, %rax
	.cfi_def_cfa_register %rax
	sub $256, %rsp
	and $-128, %rsp
	call saves_rax
	mov %rax, %rsp
	.cfi_def_cfa_register %rsp
	ret
	.cfi_endproc
	.size frame_in_rax, . - frame_in_rax

function saves_rax
	.cfi_startproc
	push %rax
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %rax, 0
	xor %eax, %eax
	call spin
	pop %rax
	.cfi_adjust_cfa_offset -8
	.cfi_restore %rax
	ret
	.cfi_endproc
	.size saves_rax, . - saves_rax

# Its frame address is the word at 16(%rsp), plus 8.
function frame_in_memory
	.cfi_startproc
	mov %rsp, %rdx
	.cfi_def_cfa_register %rdx
	sub $256, %rsp
	and $-128, %rsp
	mov %rdx, 16(%rsp)
	.cfi_escape 0x0f, 5, 0x77, 16, 0x06, 0x23, 8
	call spin
	mov 16(%rsp), %rsp
	.cfi_def_cfa %rsp, 8
	ret
	.cfi_endproc
	.size frame_in_memory, . - frame_in_memory

# Its caller can be found only if each callee's rule restores rbp.
	.globl main
function main
	.cfi_startproc
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	sub $32, %rsp
1:	call pushes
	call realigns
	call keeps_in_rbx
	call frame_in_rax
	call frame_in_memory
	call clock@PLT
	cmp $600000, %rax
	jb 1b
	xor %eax, %eax
	leave
	.cfi_def_cfa %rsp, 8
	ret
	.cfi_endproc
	.size main, . - main

	.section .note.GNU-stack, "", @progbits
