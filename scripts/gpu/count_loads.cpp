// An Oclgrind plugin that prints, for each launch and each of its buffers, how many bytes were
// loaded how many times:
//
//     launch KERNEL PARAMETER=TIMES:BYTES,TIMES:BYTES, PARAMETER=TIMES:BYTES, ...
//
// Oclgrind's own counts add all buffers together. A broadcast operand can be loaded as often as a
// full-size one, so in that sum the allowance for it would hide a whole extra pass.

#include <llvm/IR/Argument.h>
#include <oclgrind/Context.h>
#include <oclgrind/Kernel.h>
#include <oclgrind/KernelInvocation.h>
#include <oclgrind/Memory.h>
#include <oclgrind/Plugin.h>

using namespace oclgrind;

class CountLoads : public Plugin {
public:
    using Plugin::Plugin;

    bool isThreadSafe() const override { return false; }

    void kernelBegin(const KernelInvocation *) override { loads.clear(); }

    void memoryLoad(const Memory *memory, const WorkItem *, size_t address, size_t size) override {
        count(memory, address, size);
    }

    void memoryLoad(const Memory *memory, const WorkGroup *, size_t address, size_t size) override {
        count(memory, address, size);
    }

    void kernelEnd(const KernelInvocation *invocation) override {
        const Kernel *kernel = invocation->getKernel();
        // kfuse's test of the device is no launch of the graph's.
        if (kernel->getName() == "kfuse_probe") return;
        const Memory *memory = m_context->getGlobalMemory();
        std::map<unsigned, size_t> buffers;
        for (auto value = kernel->values_begin(); value != kernel->values_end(); ++value) {
            const auto *argument = llvm::dyn_cast<llvm::Argument>(value->first);
            if (!argument) continue;
            const unsigned place = argument->getArgNo();
            const unsigned space = kernel->getArgumentAddressQualifier(place);
            if (space == CL_KERNEL_ARG_ADDRESS_GLOBAL || space == CL_KERNEL_ARG_ADDRESS_CONSTANT)
                buffers[place] = memory->extractBuffer(value->second.getPointer());
        }
        std::cout << "launch " << kernel->getName();
        for (const auto &[place, buffer] : buffers)
            std::cout << ' ' << kernel->getArgumentName(place).str() << '=' << histogram(buffer);
        std::cout << std::endl;
    }

private:
    void count(const Memory *memory, size_t address, size_t size) {
        // Oclgrind itself reports a load that is out of bounds.
        if (memory->getAddressSpace() != AddrSpaceGlobal || !memory->isAddressValid(address, size))
            return;
        std::vector<unsigned> &times = loads[memory->extractBuffer(address)];
        times.resize(memory->getBuffer(address)->size);
        for (size_t i = 0; i < size; i++) times[memory->extractOffset(address) + i]++;
    }

    std::string histogram(size_t buffer) {
        std::map<unsigned, size_t> bytes;
        for (unsigned times : loads[buffer])
            if (times > 0) bytes[times]++;
        std::string text;
        for (const auto &[times, count] : bytes)
            text += std::to_string(times) + ':' + std::to_string(count) + ',';
        return text;
    }

    // For each buffer, how many times each byte was loaded.
    std::map<size_t, std::vector<unsigned>> loads;
};

static std::map<Context *, CountLoads> plugins;

extern "C" bool initializePlugins(Context *context) {
    context->registerPlugin(&plugins.try_emplace(context, context).first->second);
    return true;
}

extern "C" void releasePlugins(Context *context) {
    context->unregisterPlugin(&plugins.at(context));
    plugins.erase(context);
}
