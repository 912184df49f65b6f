/* The kernels of launch.c, for the opencl back end. launch.cu explains them. */

__kernel void add(float a, float b, __global float *sum)
{
    *sum = a + b;
}

__kernel void locate(__global uint *volume)
{
    const uint x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    volume[(z * get_global_size(1) + y) * get_global_size(0) + x] = z << 20 | y << 10 | x;
}

__constant int weights[4] = {2, 3, 5, 7};
__constant int biases[2] = {1000, 2000};

/* `sized` is the launch's shared_bytes, and takes no argument. */
__kernel void mirror(__global const int *in, __global int *out, int words, __local int *sized)
{
    __local int fixed[256];
    const int here = get_local_id(0), there = get_local_size(0) - 1 - here, i = get_global_id(0);
    fixed[here] = in[i] * weights[here % 4];
    sized[words - 1 - here] = in[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = fixed[there] + sized[words - 1 - there] + biases[get_group_id(0) % 2];
}
