; C = A^T B for row-major n x n matrices, n a multiple of 256, vectorised as an array compiler would emit it.
; Each thread keeps a 16 x 8 tile in registers. Launch with a 16 x 16 block and an (n/128) x (n/256) grid.
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @gemm(ptr addrspace(1) noalias readonly %A, ptr addrspace(1) noalias readonly %B, ptr addrspace(1) noalias %C, i32 %n) {
entry:
  %tx = call i32 @llvm.amdgcn.workitem.id.x()
  %ty = call i32 @llvm.amdgcn.workitem.id.y()
  %bx = call i32 @llvm.amdgcn.workgroup.id.x()
  %by = call i32 @llvm.amdgcn.workgroup.id.y()
  %x0 = mul i32 %bx, 16
  %y0 = mul i32 %by, 16
  %x = add i32 %x0, %tx
  %y = add i32 %y0, %ty
  %col = mul i32 %x, 8
  %row = mul i32 %y, 16
  %wide = sext i32 %n to i64
  %row64 = zext i32 %row to i64
  %col64 = zext i32 %col to i64
  %a.first = getelementptr float, ptr addrspace(1) %A, i64 %row64
  %b.first = getelementptr float, ptr addrspace(1) %B, i64 %col64
  br label %loop

loop:
  %k = phi i32 [ 0, %entry ], [ %k.next, %loop ]
  %a.at = phi ptr addrspace(1) [ %a.first, %entry ], [ %a.next, %loop ]
  %b.at = phi ptr addrspace(1) [ %b.first, %entry ], [ %b.next, %loop ]
  %tile = phi <128 x float> [ zeroinitializer, %entry ], [ %sum, %loop ]
  %a = load <16 x float>, ptr addrspace(1) %a.at, align 16
  %b = load <8 x float>, ptr addrspace(1) %b.at, align 16
  %rows = shufflevector <16 x float> %a, <16 x float> poison, <128 x i32> <
    i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0,
    i32 1, i32 1, i32 1, i32 1, i32 1, i32 1, i32 1, i32 1,
    i32 2, i32 2, i32 2, i32 2, i32 2, i32 2, i32 2, i32 2,
    i32 3, i32 3, i32 3, i32 3, i32 3, i32 3, i32 3, i32 3,
    i32 4, i32 4, i32 4, i32 4, i32 4, i32 4, i32 4, i32 4,
    i32 5, i32 5, i32 5, i32 5, i32 5, i32 5, i32 5, i32 5,
    i32 6, i32 6, i32 6, i32 6, i32 6, i32 6, i32 6, i32 6,
    i32 7, i32 7, i32 7, i32 7, i32 7, i32 7, i32 7, i32 7,
    i32 8, i32 8, i32 8, i32 8, i32 8, i32 8, i32 8, i32 8,
    i32 9, i32 9, i32 9, i32 9, i32 9, i32 9, i32 9, i32 9,
    i32 10, i32 10, i32 10, i32 10, i32 10, i32 10, i32 10, i32 10,
    i32 11, i32 11, i32 11, i32 11, i32 11, i32 11, i32 11, i32 11,
    i32 12, i32 12, i32 12, i32 12, i32 12, i32 12, i32 12, i32 12,
    i32 13, i32 13, i32 13, i32 13, i32 13, i32 13, i32 13, i32 13,
    i32 14, i32 14, i32 14, i32 14, i32 14, i32 14, i32 14, i32 14,
    i32 15, i32 15, i32 15, i32 15, i32 15, i32 15, i32 15, i32 15>
  %cols = shufflevector <8 x float> %b, <8 x float> poison, <128 x i32> <
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  %sum = call <128 x float> @llvm.fma.v128f32(<128 x float> %rows, <128 x float> %cols, <128 x float> %tile)
  %a.next = getelementptr float, ptr addrspace(1) %a.at, i64 %wide
  %b.next = getelementptr float, ptr addrspace(1) %b.at, i64 %wide
  %k.next = add i32 %k, 1
  %more = icmp slt i32 %k.next, %n
  br i1 %more, label %loop, label %write

write:
  %above = mul i64 %row64, %wide
  %corner = add i64 %above, %col64
  %c0.at = getelementptr float, ptr addrspace(1) %C, i64 %corner
  %c0 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  store <8 x float> %c0, ptr addrspace(1) %c0.at, align 16
  %c1.at = getelementptr float, ptr addrspace(1) %c0.at, i64 %wide
  %c1 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  store <8 x float> %c1, ptr addrspace(1) %c1.at, align 16
  %c2.at = getelementptr float, ptr addrspace(1) %c1.at, i64 %wide
  %c2 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 16, i32 17, i32 18, i32 19, i32 20, i32 21, i32 22, i32 23>
  store <8 x float> %c2, ptr addrspace(1) %c2.at, align 16
  %c3.at = getelementptr float, ptr addrspace(1) %c2.at, i64 %wide
  %c3 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 24, i32 25, i32 26, i32 27, i32 28, i32 29, i32 30, i32 31>
  store <8 x float> %c3, ptr addrspace(1) %c3.at, align 16
  %c4.at = getelementptr float, ptr addrspace(1) %c3.at, i64 %wide
  %c4 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 32, i32 33, i32 34, i32 35, i32 36, i32 37, i32 38, i32 39>
  store <8 x float> %c4, ptr addrspace(1) %c4.at, align 16
  %c5.at = getelementptr float, ptr addrspace(1) %c4.at, i64 %wide
  %c5 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 40, i32 41, i32 42, i32 43, i32 44, i32 45, i32 46, i32 47>
  store <8 x float> %c5, ptr addrspace(1) %c5.at, align 16
  %c6.at = getelementptr float, ptr addrspace(1) %c5.at, i64 %wide
  %c6 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 48, i32 49, i32 50, i32 51, i32 52, i32 53, i32 54, i32 55>
  store <8 x float> %c6, ptr addrspace(1) %c6.at, align 16
  %c7.at = getelementptr float, ptr addrspace(1) %c6.at, i64 %wide
  %c7 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 56, i32 57, i32 58, i32 59, i32 60, i32 61, i32 62, i32 63>
  store <8 x float> %c7, ptr addrspace(1) %c7.at, align 16
  %c8.at = getelementptr float, ptr addrspace(1) %c7.at, i64 %wide
  %c8 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 64, i32 65, i32 66, i32 67, i32 68, i32 69, i32 70, i32 71>
  store <8 x float> %c8, ptr addrspace(1) %c8.at, align 16
  %c9.at = getelementptr float, ptr addrspace(1) %c8.at, i64 %wide
  %c9 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 72, i32 73, i32 74, i32 75, i32 76, i32 77, i32 78, i32 79>
  store <8 x float> %c9, ptr addrspace(1) %c9.at, align 16
  %c10.at = getelementptr float, ptr addrspace(1) %c9.at, i64 %wide
  %c10 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 80, i32 81, i32 82, i32 83, i32 84, i32 85, i32 86, i32 87>
  store <8 x float> %c10, ptr addrspace(1) %c10.at, align 16
  %c11.at = getelementptr float, ptr addrspace(1) %c10.at, i64 %wide
  %c11 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 88, i32 89, i32 90, i32 91, i32 92, i32 93, i32 94, i32 95>
  store <8 x float> %c11, ptr addrspace(1) %c11.at, align 16
  %c12.at = getelementptr float, ptr addrspace(1) %c11.at, i64 %wide
  %c12 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 96, i32 97, i32 98, i32 99, i32 100, i32 101, i32 102, i32 103>
  store <8 x float> %c12, ptr addrspace(1) %c12.at, align 16
  %c13.at = getelementptr float, ptr addrspace(1) %c12.at, i64 %wide
  %c13 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 104, i32 105, i32 106, i32 107, i32 108, i32 109, i32 110, i32 111>
  store <8 x float> %c13, ptr addrspace(1) %c13.at, align 16
  %c14.at = getelementptr float, ptr addrspace(1) %c13.at, i64 %wide
  %c14 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 112, i32 113, i32 114, i32 115, i32 116, i32 117, i32 118, i32 119>
  store <8 x float> %c14, ptr addrspace(1) %c14.at, align 16
  %c15.at = getelementptr float, ptr addrspace(1) %c14.at, i64 %wide
  %c15 = shufflevector <128 x float> %sum, <128 x float> poison, <8 x i32> <i32 120, i32 121, i32 122, i32 123, i32 124, i32 125, i32 126, i32 127>
  store <8 x float> %c15, ptr addrspace(1) %c15.at, align 16
  ret void
}

declare <128 x float> @llvm.fma.v128f32(<128 x float>, <128 x float>, <128 x float>)
declare i32 @llvm.amdgcn.workitem.id.x()
declare i32 @llvm.amdgcn.workitem.id.y()
declare i32 @llvm.amdgcn.workgroup.id.x()
declare i32 @llvm.amdgcn.workgroup.id.y()
